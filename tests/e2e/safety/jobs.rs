use super::*;

const SERVE: &str = r#"exec perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 5) or die $!;
    open F, ">port"; print F $server->sockport; close F;
    while ($peer = $server->accept) { print $peer "served\n"; close $peer }'"#;
const FETCH: &str = "until test -s port; do sleep 0.05; done; cat < /dev/tcp/127.0.0.1/$(cat port)";

fn background(command: &str) -> Value {
    json!({"command": command, "run_in_background": true})
}

#[tokio::test]
async fn a_jobs_server_is_reachable_or_the_result_says_why_not() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;

    assert_has(rig.call("bash", background(SERVE)).await?, "bash-1");
    assert_eq!(rig.bash(FETCH).await?, "served\n");
    rig.scene.write("src/new.txt", "");
    assert_eq!(rig.bash(FETCH).await?, "served\n");

    rig.scene.write(".env", "A=1");
    assert_has(rig.bash(FETCH).await?, "Job bash-1 runs in another sandbox");
    assert_has(rig.call("job_list", json!({})).await?, "bash-1 [running]");
    assert_eq!(rig.call("job_kill", json!({"job_id": "bash-1"})).await?, "bash-1: killed");
    assert_has(rig.call("job_kill", json!({"job_id": "bash-9"})).await?, "no job `bash-9`");
    rig.finish().await
}

#[tokio::test]
async fn under_landlock_a_job_is_said_to_be_unreachable() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?.patch(&backend_patch("landlock"))).await?;
    assert_has(rig.call("bash", background("sleep 90")).await?, "not even localhost");
    rig.finish().await
}

#[tokio::test]
async fn a_job_that_ends_wakes_the_agent_and_its_output_is_read_once() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    rig.call("bash", background("until test -e go; do sleep 0.05; done; echo built; touch ../m"))
        .await?;

    let read = json!({"job_id": "bash-1", "wait": true});
    rig.scene.model.script([calls("job_output", read.clone()), says("It failed.")]);
    rig.scene.write("go", "");
    rig.client.event("turn/end", 1).await?;

    let request = rig.scene.model.last_request();
    assert!(request.contains("Job bash-1 (`until"));
    let result = request.last_tool_result();
    assert!(result.starts_with("built\n") && result.ends_with("[bash-1: completed, exit code 1]"));
    assert_has(result, "The sandbox blocks writes outside");
    assert_has(rig.call("job_output", read).await?, "(no new output)");
    rig.finish().await
}

#[tokio::test]
async fn narrowing_the_mode_stops_jobs() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    rig.call("bash", background("sleep 90")).await?;
    rig.client.command("/permission read-only").await?;
    assert_has(rig.call("job_list", json!({})).await?, "[killed]");
    rig.finish().await
}

#[tokio::test]
async fn an_eleventh_job_is_refused_before_it_starts_or_asks() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    for _ in 0..10 {
        rig.call("bash", background("sleep 600")).await?;
    }
    let mut eleventh = wider("touch m", "danger-full-access");
    eleventh["run_in_background"] = true.into();

    assert_has(rig.call("bash", eleventh).await?, "10 jobs are running");

    assert!(!rig.scene.path("m").exists());
    rig.finish().await
}
