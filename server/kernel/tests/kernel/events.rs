use std::sync::Arc;

use anyhow::{Result, anyhow};
use dsh_kernel::*;
use parking_lot::Mutex;

#[derive(Default)]
struct Announce(Mutex<Vec<&'static str>>);
event!(Announce, "announce", Emit);

struct Gather(tokio::sync::Barrier);
event!(Gather, "gather", Parallel);

struct Ask;
event!(Ask, "ask", Serial -> u8);

struct Wrap(String);
event!(Wrap, "wrap", Waterfall -> String);

fn listen(ctx: &Context, name: &'static str) {
    ctx.on(move |event: &Announce| event.0.lock().push(name)).unwrap();
}

fn heard(ctx: &Context) -> Vec<&'static str> {
    let event = Announce::default();
    ctx.emit(&event);
    event.0.into_inner()
}

#[test]
fn listeners_run_by_priority_and_a_panic_stops_no_other() {
    let ctx = Context::root();
    listen(&ctx, "first");
    ctx.on(|_: &Announce| panic!("a bad listener")).unwrap();
    listen(&ctx, "second");
    listen(&ctx.with_priority(-1), "early");
    assert_eq!(heard(&ctx), ["early", "first", "second"]);
}

#[test]
fn an_event_reaches_its_scope_and_ancestors_only() {
    let global = Context::root();
    let preset = global.scoped();
    let (agent, sibling) = (preset.scoped(), preset.scoped());
    for (ctx, name) in
        [(&global, "global"), (&preset, "preset"), (&agent, "agent"), (&sibling, "sibling")]
    {
        listen(ctx, name);
    }
    assert_eq!(heard(&agent), ["global", "preset", "agent"]);
    assert_eq!(heard(&global), ["global"]);
}

#[tokio::test]
async fn the_nearest_entry_wins_until_it_is_removed() -> Result<()> {
    let (global, registry) = (Context::root(), Registry::<u8>::default());
    let agent = global.scoped();
    let shadow = agent.child("shadow")?;
    registry.insert(&global, "tool", 1)?;
    registry.insert(&shadow, "tool", 2)?;

    assert!(registry.insert(&agent, "tool", 3).unwrap_err().to_string().contains("`shadow`"));
    assert_eq!((registry.values(&global), registry.values(&agent)), (vec![1], vec![2]));
    shadow.dispose().await;
    assert_eq!(registry.get(&agent, "tool"), Some(1));
    Ok(())
}

#[tokio::test]
async fn parallel_listeners_overlap_and_all_errors_are_reported() -> Result<()> {
    let ctx = Context::root();
    for name in ["one", "two"] {
        ctx.on_parallel(move |event: Arc<Gather>| async move {
            event.0.wait().await;
            Err(anyhow!(name))
        })?;
    }
    let error = ctx.parallel(Gather(tokio::sync::Barrier::new(2))).await.unwrap_err();
    assert_eq!(format!("{error:#}"), "two: one");
    Ok(())
}

#[tokio::test]
async fn the_first_serial_answer_ends_the_dispatch() -> Result<()> {
    let ctx = Context::root();
    ctx.on_serial(|_: Arc<Ask>| async { Ok(None) })?;
    ctx.on_serial(|_: Arc<Ask>| async { Ok(Some(2)) })?;
    ctx.on_serial(|_: Arc<Ask>| async { Err(anyhow!("never asked")) })?;
    assert_eq!(ctx.serial(Ask).await?, Some(2));
    Ok(())
}

#[tokio::test]
async fn a_waterfall_wraps_its_default_and_can_skip_it() -> Result<()> {
    let ctx = Context::root();
    let run = async |text: &str| {
        ctx.waterfall(Wrap(text.into()), |event| async move { Ok(event.0) }).await
    };
    ctx.wrap(|event: Wrap, next| async move { Ok(format!("({})", next.run(event).await?)) })?;
    ctx.wrap(|event: Wrap, next| async move {
        match event.0.as_str() {
            "refuse" => Ok("refused".to_owned()),
            "panic" => panic!("oops"),
            text => next.run(Wrap(text.to_uppercase())).await,
        }
    })?;
    assert_eq!(run("a").await?, "(A)");
    assert_eq!(run("refuse").await?, "(refused)");
    assert_eq!(run("panic").await.unwrap_err().to_string(), "a plugin panicked: oops");
    Ok(())
}
