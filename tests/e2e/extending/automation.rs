use std::path::Path;

use super::example;
use crate::support::*;

/// Runs a shell line in which `$0` is the example, with `dsh` on the path.
async fn run_example(script: Vec<Reply>, name: &str, line: &str) -> Result<(Scene, Outcome)> {
    let folder = Path::new(env!("CARGO_BIN_EXE_dsh")).parent().unwrap().display();
    let scene =
        Scene::new(script).await?.env("PATH", format!("{folder}:{}", std::env::var("PATH")?));
    let outcome =
        Outcome::of(scene.program("sh").args(["-c", line, &example(name)]).spawn()?).await?;
    Ok((scene, outcome))
}

#[tokio::test]
async fn the_python_example_streams_a_reply() -> Result<()> {
    let (_, outcome) = run_example(vec![says("Hello.")], "automation/ask.py", r#""$0" Hi"#).await?;
    assert_eq!((outcome.code, &*outcome.stdout), (Some(0), "Hello.\n"), "{}", outcome.stderr);
    Ok(())
}

#[tokio::test]
async fn the_node_example_lists_the_tools_used() -> Result<()> {
    let script = vec![calls("glob", json!({"pattern": "*"})), says("None.")];
    let (_, outcome) = run_example(script, "automation/tools-used.mjs", r#""$0" Look"#).await?;
    assert_eq!(
        (outcome.code, &*outcome.stdout),
        (Some(0), "glob {\"pattern\":\"*\"}\ncompleted\n"),
        "{}",
        outcome.stderr
    );
    Ok(())
}

#[tokio::test]
async fn the_shell_example_gets_a_validated_answer() -> Result<()> {
    let verdict = json!({"approve": false, "problems": ["off by one"]});
    let script = vec![
        says("Looks bad."),
        calls("submit_answer", json!({"approve": "no"})),
        calls("submit_answer", verdict.clone()),
    ];

    let (scene, outcome) =
        run_example(script, "automation/review.sh", r#"echo '+ i <= n' | "$0""#).await?;

    assert_eq!(
        (outcome.code, outcome.stdout),
        (Some(0), format!("{verdict}\n")),
        "{}",
        outcome.stderr
    );
    assert!(scene.model.request(0).contains("+ i <= n"));
    assert_has(scene.model.request(2).last_tool_result(), "at `/approve`");
    Ok(())
}

#[tokio::test]
async fn an_answer_need_not_be_an_object_but_must_come() -> Result<()> {
    let scene = Scene::new([
        calls("submit_answer", json!({"value": [1, 2]})),
        says("No."),
        says("No."),
        says("No."),
    ])
    .await?;
    scene.write("list.json", r##"{"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}"##);
    scene.write("bad.json", r#"{"type": "list"}"#);
    let ask = async |schema| scene.dsh(&["--output-schema", schema, "Go"]).await;

    assert_eq!(ask("list.json").await?.stdout, "[1,2]\n");
    let silent = ask("list.json").await?;
    assert_eq!((silent.code, &*silent.stdout), (Some(1), ""));
    let refused = ask("bad.json").await?;
    assert_eq!(refused.code, Some(2));
    assert_has(refused.stderr, "bad.json: not a valid JSON Schema");
    Ok(())
}

#[tokio::test]
async fn vscode_jsonrpc_works_as_a_plain_client() -> Result<()> {
    let scene = Scene::new([calls("shout", json!({"text": "猫 é"})), says("Loud 🙂")]).await?;
    let arguments = [&*super::peer(&scene, "jsonrpc-client.mjs").await?, env!("CARGO_BIN_EXE_dsh")];

    let outcome = Outcome::of(scene.program("node").args(arguments).spawn()?).await?;

    assert_eq!((outcome.code, &*outcome.stdout), (Some(0), "Loud 🙂"), "{}", outcome.stderr);
    assert_eq!(scene.model.request(1).last_tool_result(), "猫 É");
    Ok(())
}
