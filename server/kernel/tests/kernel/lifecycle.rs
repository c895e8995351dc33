use std::sync::Arc;

use anyhow::{Result, bail};
use dsh_kernel::compose::{Layer, Substitutions, compose};
use dsh_kernel::*;
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// What the test plugins did, and a registry for them to fill.
#[derive(Default)]
struct Journal {
    lines: Mutex<Vec<String>>,
    entries: Registry<()>,
}

impl Service for Journal {
    const KEY: &'static str = "journal";
}

struct Ping;
event!(Ping, "ping", Emit);

/// Registers one of everything. The task holds the journal, so a leak shows in its count.
async fn start(ctx: &Context) -> Result<()> {
    let (journal, owner) = (ctx.require::<Journal>()?, ctx.owner().to_owned());
    journal.entries.insert(ctx, owner.clone(), ())?;
    ctx.on(|_: &Ping| {})?;
    let held = journal.clone();
    ctx.child("child")?.spawn(async move {
        let _held = held;
        std::future::pending().await
    })?;
    tokio::task::yield_now().await;
    journal.lines.lock().push(format!("start {owner}"));
    Ok(ctx.defer(async move {
        tokio::task::yield_now().await;
        journal.lines.lock().push(format!("stop {owner}"));
    })?)
}

macro_rules! provider {
    ($plugin:ident, $key:literal, needs $needs:expr) => {
        struct $plugin(String);

        impl Service for $plugin {
            const KEY: &'static str = $key;
        }

        impl Plugin for $plugin {
            const NAME: &'static str = $key;
            const NEEDS: &'static [&'static str] = &$needs;
            const PROVIDES: &'static [&'static str] = &[$key];
            type Config = NoConfig;

            async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
                start(ctx).await?;
                Ok(ctx.provide(Arc::new(Self(ctx.owner().to_owned())))?)
            }
        }
    };
}

provider!(Disk, "disk", needs []);
provider!(Files, "files", needs["disk"]);
provider!(Search, "search", needs["disk", "files"]);

struct Reader;

impl Plugin for Reader {
    const NAME: &'static str = "reader";
    const NEEDS: &'static [&'static str] = &["disk"];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        assert!(ctx.get::<Files>().is_err() && ctx.get::<Search>().is_err());
        let line = format!("{} reads {}", ctx.owner(), ctx.get::<Disk>()?.0);
        ctx.require::<Journal>()?.lines.lock().push(line);
        Ok(())
    }
}

struct Broken;

impl Plugin for Broken {
    const NAME: &'static str = "broken";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        start(ctx).await?;
        bail!("no luck")
    }
}

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.extend(plugins![Disk, Files, Search, Reader, Broken]);
    catalog
}

fn root() -> (Context, Arc<Journal>) {
    let (ctx, journal) = (Context::root(), Arc::new(Journal::default()));
    ctx.provide(journal.clone()).unwrap();
    (ctx, journal)
}

async fn boot(ctx: &Context, rows: &str) -> Result<Tree> {
    let rows = compose(&[Layer { name: "test".into(), text: format!("- insert: {rows}") }])?.rows;
    Tree::boot(ctx, &catalog(), &rows, &Substitutions::default()).await
}

async fn boot_error(rows: &str) -> String {
    let (ctx, journal) = root();
    let error = boot(&ctx, rows).await.err().expect("the boot must fail");
    assert_eq!(
        (ctx.registrations(), journal.entries.count()),
        (1, 0),
        "a failed boot left something"
    );
    error.to_string()
}

#[tokio::test]
async fn needs_order_the_start_and_dependents_stop_first() -> Result<()> {
    let (ctx, journal) = root();
    let tree = boot(&ctx, "[{name: search}, {name: files}, {name: disk}]").await?;
    tree.dispose().await;
    let expected =
        ["start disk", "start files", "start search", "stop search", "stop files", "stop disk"];
    assert_eq!(*journal.lines.lock(), expected);
    Ok(())
}

#[tokio::test]
async fn replacing_a_provider_restarts_its_dependents() -> Result<()> {
    let (ctx, journal) = root();
    let first = boot(&ctx, "[{id: old, name: disk}]").await?;
    let dependents = boot(&ctx, "[{name: files}, {name: search}]").await?;
    journal.lines.lock().clear();

    first.dispose().await;
    assert_eq!(dependents.settled().await[0], FiberState::Pending(vec!["disk".into()]));
    boot(&ctx, "[{id: new, name: disk}]").await?;

    assert_eq!(dependents.settled().await, [FiberState::Active, FiberState::Active]);
    let expected =
        ["stop search", "stop files", "stop old", "start new", "start files", "start search"];
    assert_eq!(*journal.lines.lock(), expected);
    assert_eq!((&*ctx.require::<Files>()?.0, &*ctx.require::<Search>()?.0), ("files", "search"));
    Ok(())
}

#[tokio::test]
async fn realms_keep_providers_of_one_service_apart() -> Result<()> {
    let (ctx, journal) = root();
    let rows = "[{id: outer, name: disk}, {id: a, name: reader},
        {group: true, isolate: {disk: true}, config: [{id: private, name: disk}, {id: b, name: reader}]},
        {id: labelled, name: disk, isolate: {disk: x}}, {id: c, name: reader, isolate: {disk: x}}]";
    boot(&ctx, rows).await?;
    let mut reads: Vec<_> =
        journal.lines.lock().iter().filter(|line| line.contains("reads")).cloned().collect();
    reads.sort();
    assert_eq!(reads, ["a reads outer", "b reads private", "c reads labelled"]);
    Ok(())
}

#[tokio::test]
async fn a_failed_boot_names_the_cause() {
    for (rows, cause) in [
        ("[{name: dsik}]", "unknown plugin `dsik` (did you mean `disk`?)"),
        (
            "[{name: files}, {name: search}]",
            "row `files` needs the service `disk`, which no row provides; enable or add a row for `disk`",
        ),
        (
            "[{name: disk}, {name: reader, isolate: {disk: true}}]",
            "row `reader` needs the service `disk`",
        ),
        ("[{name: disk}, {name: broken}]", "row `broken` failed: no luck"),
        (
            "[{name: disk, config: {size: 1}}]",
            "row `disk` (from test): its config is not valid: size: unknown field",
        ),
        (
            "[{id: a, name: disk}, {id: b, name: disk}]",
            "the service `disk` is already provided by `",
        ),
        (
            "[{name: disk, inject: [files]}, {name: files}]",
            "cycle: `disk` waits for `files` from `files`; `files` waits for `disk`",
        ),
        ("[{name: disk, disabled: 'no'}]", "expected true or false"),
    ] {
        let error = boot_error(rows).await;
        assert!(error.contains(cause), "{rows} gave: {error}");
    }
}

#[tokio::test]
async fn a_disposed_context_takes_no_effect_and_survives_a_bad_undo() -> Result<()> {
    let (ctx, journal) = root();
    let child = ctx.child("child")?;
    journal.entries.insert(&child, "entry", ())?;
    child.defer(async { panic!("a bad undo") })?;

    tokio::join!(child.dispose(), child.dispose());

    assert_eq!(journal.entries.count(), 0);
    assert!(matches!(child.on(|_: &Ping| {}), Err(Error::InactiveEffect(_))));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn mounting_and_unloading_in_any_order_leaves_nothing(
        moves in prop::collection::vec((0..5usize, any::<Option<prop::sample::Index>>(), 0..6usize), 1..40),
    ) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
        let (ctx, journal) = root();
        runtime.block_on(async {
            let (plugins, mut mounted, mut leaving) = (catalog(), Vec::<Arc<Fiber>>::new(), tokio::task::JoinSet::new());
            for (number, (plugin, victim, pauses)) in moves.into_iter().enumerate() {
                match victim.filter(|_| !mounted.is_empty()) {
                    Some(victim) => {
                        let fiber = mounted.swap_remove(victim.index(mounted.len()));
                        leaving.spawn(async move { fiber.dispose().await });
                    }
                    None => {
                        let plugin = *plugins.entries().nth(plugin).unwrap();
                        mounted.push(ctx.mount(&format!("row {number}"), plugin, Value::Null, &[]).unwrap());
                    }
                }
                for _ in 0..pauses {
                    tokio::task::yield_now().await;
                }
            }
            for fiber in mounted {
                fiber.dispose().await;
                assert_eq!(fiber.state(), FiberState::Disposed);
            }
            leaving.join_all().await;
        });

        prop_assert_eq!(ctx.registrations(), 1, "only the journal may remain");
        prop_assert_eq!(journal.entries.count(), 0);
        prop_assert_eq!(Arc::strong_count(&journal), 2, "a task still holds the journal");
        let count = |word| journal.lines.lock().iter().filter(|line| line.starts_with(word)).count();
        prop_assert_eq!(count("start"), count("stop"));
    }
}
