//! A model endpoint behind TLS, with certificates that the test makes.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::*;

/// Two authorities. The first vouches for a server at 127.0.0.1.
const MAKE_CERTIFICATES: &str = "
    cd ..
    make() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=$1 -keyout $1.key -out $1.crt ${@:2}; }
    make authority
    make stranger
    make server -CA authority.crt -CAkey authority.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

/// Serves the scripted model over TLS until the test ends, and returns the port.
async fn serve(scene: &Scene) -> Result<u16> {
    provide(&["system", "openssl:openssl"]).await?;
    let made = Outcome::of(scene.program("bash").args(["-ec", MAKE_CERTIFICATES]).spawn()?).await?;
    anyhow::ensure!(made.code == Some(0), "{made:?}");
    let certificate = CertificateDer::from_pem_file(scene.root.join("server.crt"))?;
    let key = PrivateKeyDer::from_pem_file(scene.root.join("server.key"))?;
    #[expect(deprecated, reason = "dsh itself is built with this provider")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = config.with_single_cert(vec![certificate], key)?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let port = listener.local_addr()?.port();
    let model = url::Url::parse(&scene.model.url)?.socket_addrs(|| None)?[0];
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let (mut client, mut model) = (handshake.await?, TcpStream::connect(model).await?);
                tokio::io::copy_bidirectional(&mut client, &mut model).await
            });
        }
    });
    Ok(port)
}

#[tokio::test]
async fn a_model_is_reached_over_tls_only_if_its_certificate_is_trusted_for_its_name() -> Result<()>
{
    let scene = Scene::new([says("Sent in private.")]).await?;
    let scene = with_settings(scene, "llm-retry: {maxRetries: 0}");
    let port = serve(&scene).await?;
    let run = async |host: &str, trusted: Option<&str>| {
        let mut command = scene.command();
        command.env("DEEPSEEK_BASE_URL", format!("https://{host}:{port}"));
        command.envs(trusted.map(|file| ("SSL_CERT_FILE", scene.root.join(file))));
        Outcome::of(command.arg("Hi").spawn()?).await
    };

    for (host, trusted) in [
        ("127.0.0.1", None),
        ("127.0.0.1", Some("stranger.crt")),
        ("localhost", Some("authority.crt")),
    ] {
        let refused = run(host, trusted).await?;
        assert_eq!(refused.code, Some(1), "{host} with {trusted:?}");
        assert_has(refused.stderr, "certificate");
    }
    assert!(scene.model.requests().is_empty());

    let answered = run("127.0.0.1", Some("authority.crt")).await?;
    assert_eq!((answered.code, answered.stdout.trim()), (Some(0), "Sent in private."));
    Ok(())
}
