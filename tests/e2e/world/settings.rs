use super::*;

const SETTINGS: &str = include_str!("fixtures/settings-v1.yaml");

#[tokio::test]
async fn settings_lie_over_a_rows_config() -> Result<()> {
    let scene = with_settings(Scene::new([says("Hello.")]).await?, SETTINGS);

    scene.dsh(&["Hi"]).await?;

    assert_eq!(scene.model.request(0).0["model"], "from-settings");
    let report = scene.dsh(&["doctor"]).await?.stdout;
    assert_has(&report, "basedpyright-langserver");
    assert_has(&report, "clangd");
    assert_lacks(&report, "gopls");
    Ok(())
}

#[tokio::test]
async fn settings_saved_on_windows_mean_the_same() -> Result<()> {
    let mut scene = with_settings(Scene::new([]).await?, SETTINGS);
    let expected = scene.dsh(&["--dump-config"]).await?.stdout;
    assert_has(&expected, "from-settings");

    let windows = format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"));
    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        scene = with_settings(scene, bytes);
        assert_eq!(scene.dsh(&["--dump-config"]).await?.stdout, expected);
    }
    Ok(())
}

#[tokio::test]
async fn bad_settings_stop_the_start_and_name_the_cause() -> Result<()> {
    let cases = [
        ("terminal: {silenceMs: 1}", "did you mean `terminals`"),
        ("terminals: {silence: 1}", "unknown field `silence`"),
        ("terminals: 5", "the section `terminals`"),
        ("version: 2", "update dsh"),
        ("a: [", "settings.yaml is not valid"),
    ];
    for (text, cause) in cases {
        let outcome = with_settings(Scene::new([]).await?, text).dsh(&["Hi"]).await?;
        assert_eq!(outcome.code, Some(2));
        assert_has(outcome.stderr, cause);
    }
    Ok(())
}

#[tokio::test]
async fn doctor_says_what_is_in_force_and_what_is_missing() -> Result<()> {
    let scene = Scene::new([]).await?;
    let healthy = scene.dsh(&["doctor"]).await?;
    assert_eq!(healthy.code, Some(0), "{healthy:?}");
    assert_has(&healthy.stdout, "DEEPSEEK_API_KEY from the environment");
    assert_has(&healthy.stdout, "ok  sandbox");
    assert_lacks(&healthy.stdout, "sk-scripted");

    let scene = scene.env("DEEPSEEK_API_KEY", "").patch(&crate::safety::backend_patch(""));
    let ailing = scene.dsh(&["doctor"]).await?;
    assert_eq!(ailing.code, Some(1));
    assert_has(&ailing.stdout, "run `dsh login deepseek`");
    assert_has(&ailing.stdout, "each command needs approval");
    assert!(scene.model.requests().is_empty());
    Ok(())
}
