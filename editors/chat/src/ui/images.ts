import type { Image } from "../protocol";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const MAX_IMAGE_MIB = 3.75;

export async function readImage(file: File): Promise<Image> {
  if (!IMAGE_TYPES.includes(file.type)) {
    throw new Error(
      `${file.name} is not a PNG, JPEG, WebP or GIF image. To attach another file, type @ and its name.`,
    );
  }
  if (file.size > MAX_IMAGE_MIB * 2 ** 20) {
    throw new Error(`${file.name} is over ${MAX_IMAGE_MIB} MiB. Attach a smaller image.`);
  }
  const url = await new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
  return { mimeType: file.type, data: url.slice(url.indexOf(",") + 1) };
}
