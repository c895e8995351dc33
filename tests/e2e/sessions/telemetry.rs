use std::sync::Arc;

use axum::http::HeaderMap;
use dsh_core::telemetry::{Record, Redact, Telemetry};
use dsh_kernel::Next;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use parking_lot::Mutex;

use super::*;

struct Collector {
    url: String,
    posts: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Collector {
    async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/v1/logs", listener.local_addr()?);
        let posts = Arc::new(Mutex::new(Vec::new()));
        let received = posts.clone();
        let receive = move |headers: HeaderMap, body: String| async move {
            received.lock().push((headers, body))
        };
        let app = axum::Router::new().route("/v1/logs", axum::routing::post(receive));
        tokio::spawn(async { axum::serve(listener, app).await });
        Ok(Self { url, posts })
    }

    fn patch(&self, more: &str) -> String {
        format!("- id: telemetry\n  config: {{endpoint: '{}', {more}}}", self.url)
    }

    fn bodies(&self) -> String {
        self.posts.lock().iter().map(|(_, body)| body.clone()).collect()
    }

    /// As the official types read them.
    fn records(&self) -> Vec<LogRecord> {
        let parse = |(_, body): &(HeaderMap, String)| {
            serde_json::from_str::<ExportLogsServiceRequest>(body)
                .expect("it is OTLP")
                .resource_logs
        };
        let resources: Vec<_> = self.posts.lock().iter().flat_map(parse).collect();
        resources
            .into_iter()
            .flat_map(|logs| logs.scope_logs)
            .flat_map(|logs| logs.log_records)
            .collect()
    }
}

fn field(record: &LogRecord, path: &[&str]) -> Option<Any> {
    path.iter().try_fold(record.body.clone()?.value?, |value, key| match value {
        Any::KvlistValue(list) => {
            list.values.into_iter().find(|pair| pair.key == *key)?.value?.value
        }
        _ => None,
    })
}

#[tokio::test]
async fn nothing_is_sent_unless_the_configuration_names_a_receiver() -> Result<()> {
    let collector = Collector::start().await?;
    let scene = quiet_scene().await?.env("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", &collector.url);

    converse(&scene, &[("Hi", "Hello.")]).await?;

    assert_eq!(collector.bodies(), "");
    Ok(())
}

#[tokio::test]
async fn an_export_parses_as_otlp_and_holds_no_text() -> Result<()> {
    let collector = Collector::start().await?;
    let script = [calls("read", json!({"file_path": "walrus.txt"})), says("Pelican.")];
    let scene =
        Scene::new(script).await?.file("walrus.txt", "narwhal\n").env("OTLP_TOKEN", "Bearer t");
    let scene = scene.patch(&collector.patch("headerCredentials: {authorization: OTLP_TOKEN}"));
    let client = scene.start().await?;
    let id = client.session.clone();

    client.run("Ocelot").await?;
    client.command("/rename Gecko").await?;
    client.shutdown().await?;

    let records = collector.records();
    let named = |name: &str| records.iter().find(|record| record.event_name == name).unwrap();
    assert_eq!(field(named("tool/call"), &["name"]), Some(Any::StringValue("read".into())));
    assert_eq!(
        field(named("assistant/message"), &["usage", "outputTokens"]),
        Some(Any::IntValue(10))
    );
    assert_eq!(
        field(named("turn/end"), &["reason", "kind"]),
        Some(Any::StringValue("completed".into()))
    );
    assert_eq!(field(named("command/done"), &["ok"]), Some(Any::BoolValue(true)));
    assert_eq!(
        named("turn/end").attributes[0].value.clone().unwrap().value,
        Some(Any::StringValue(id))
    );
    assert!(named("turn/end").time_unix_nano > 1_000_000_000_000_000_000);
    assert_eq!(collector.posts.lock()[0].0["authorization"], "Bearer t");
    for private in ["Ocelot", "Pelican", "walrus", "narwhal", "Gecko", "dsh-test-"] {
        assert_lacks(collector.bodies(), private);
    }
    Ok(())
}

#[tokio::test]
async fn text_that_is_asked_for_leaves_without_its_secrets() -> Result<()> {
    let collector = Collector::start().await?;
    let scene = Scene::new([]).await?.env("DEEPSEEK_API_KEY", "a-key-of-no-known-shape");
    let scene = scene.patch(&collector.patch(r"content: true, redact: ['TICKET-\d+']"));
    let token = format!("ghp_{}", "x".repeat(36));
    let prompt = format!(
        "Look into the failing deployment, key a-key-of-no-known-shape {token} \
         DB_PASSWORD=\"two words\" postgres://me:swordfish@db TICKET-42"
    );

    converse(&scene, &[(&prompt, "Rotate them.")]).await?;

    assert!(!collector.records().is_empty());
    assert_has(collector.bodies(), "Rotate them.");
    for secret in ["a-key-of", &token, "two words", "swordfish", "TICKET-42"] {
        assert_lacks(collector.bodies(), secret);
    }
    Ok(())
}

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_neither_turn_nor_exit() -> Result<()> {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let patch =
        format!("- {{id: telemetry, config: {{endpoint: 'http://{}/'}}}}", silent.local_addr()?);
    let scene = Scene::new([says("One."), says("Two.")]).await?.patch(&patch);
    let client = scene.start().await?;
    client.run("Hi").await?;
    let _unanswered = silent.accept().await?;

    assert_eq!(client.run("Again").await?, "Two.");
    client.shutdown().await
}

#[tokio::test]
async fn a_redactor_that_fails_or_objects_withholds_its_record() -> Result<()> {
    let collector = Collector::start().await?;
    let scene = Scene::new([]).await?.patch(&collector.patch(""));
    let home = dsh_core::launch::Home { config: scene.home.clone(), data: scene.home.clone() };
    let setup = dsh::Setup {
        starts_programs: true,
        home,
        profile: "headless".into(),
        patches: Vec::new(),
        flags: Default::default(),
    };
    let app = setup.boot(dsh::catalog()).await?;
    app.ctx.wrap(async |event: Redact, next: Next<Redact>| match event.record.name.as_str() {
        "fails" => anyhow::bail!("no"),
        "objects" => Ok(None),
        _ => next.run(event).await,
    })?;

    for name in ["fails", "passes", "objects"] {
        let record = Record {
            name: name.into(),
            time: 1,
            session_id: "s".into(),
            seq: None,
            body: json!({}),
        };
        app.ctx.require::<dyn Telemetry>()?.record(record);
    }
    app.stop().await;

    assert_eq!(
        collector.records().iter().map(|record| &record.event_name).collect::<Vec<_>>(),
        ["passes"]
    );
    Ok(())
}

#[tokio::test]
async fn neither_the_text_that_review_keeps_nor_the_path_of_a_model_is_sent() -> Result<()> {
    for (setting, private) in [("content: true", "Grace"), ("content: false", "client-x")] {
        let collector = Collector::start().await?;
        let scene = Scene::new([bash("echo z >> people.csv"), says("Done.")]).await?;
        let scene = scene.file("people.csv", "Grace\n").patch(&collector.patch(setting));

        scene.dsh(&["--model", "deepseek//models/client-x.gguf", "Go"]).await?;

        assert_has(collector.bodies(), "review/recorded");
        assert_lacks(collector.bodies(), private);
    }
    Ok(())
}
