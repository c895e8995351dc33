//! Checks an image before it enters a history, where a provider would refuse it in every request.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use dsh_protocol::message::Image;
use imagesize::{ImageSize, ImageType};

use crate::fail;

/// As base64 this is the 5 MiB that the strictest provider takes.
pub const MAX_BYTES: usize = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

/// The image with its width and height. Its type comes from its bytes, whatever it is called.
pub fn from_bytes(bytes: &[u8]) -> Result<(Image, usize, usize)> {
    let refuse = |reason: &str| fail!("INVALID_CONTENT", "{reason}");
    if bytes.len() > MAX_BYTES {
        return Err(refuse(
            "the image is over the limit of 3.75 MiB; shrink it or save it as JPEG",
        ));
    }
    let mime_type = match imagesize::image_type(bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Webp) => "image/webp",
        Ok(ImageType::Gif) => "image/gif",
        _ => return Err(refuse("an image must be PNG, JPEG, WebP or GIF; convert it first")),
    };
    let size = imagesize::blob_size(bytes).ok().filter(|size| size.width.min(size.height) > 0);
    let ImageSize { width, height } = size.ok_or_else(|| refuse("the image is damaged"))?;
    if width.max(height) > MAX_SIDE {
        return Err(refuse(
            "the image is over the limit of 8,000 pixels a side; shrink or crop it",
        ));
    }
    let image = Image { mime_type: mime_type.to_owned(), data: BASE64_STANDARD.encode(bytes) };
    Ok((image, width, height))
}

/// An image from a client or a plugin.
pub fn checked(image: &Image) -> Result<Image> {
    let bytes = BASE64_STANDARD.decode(image.data.replace(['\r', '\n'], ""));
    let bytes = bytes.map_err(|_| fail!("INVALID_CONTENT", "an image's `data` must be base64"))?;
    Ok(from_bytes(&bytes)?.0)
}
