use anyhow::Result;
use dsh_kernel::compose::*;
use dsh_kernel::{config_file, yaml};
use serde_json::json;

const BASE: &str = "
- insert:
    - {id: shell, name: bash, config: {a: 1, b: 2}}
    - id: world
      group: true
      config: [{name: disk}]
";

fn patched(patch: &str) -> Result<Composition> {
    compose(&[
        Layer { name: "base".into(), text: BASE.into() },
        Layer { name: "mine.yml".into(), text: patch.into() },
    ])
}

#[test]
fn a_field_is_replaced_whole_and_others_stay() -> Result<()> {
    let rows =
        patched("- {id: shell, config: {a: 3}}\n- {id: disk, name: other, disabled: true}")?.rows;
    assert_eq!((&*rows[0].name, &rows[0].config), ("bash", &json!({"a": 3})));
    let disk = &rows[1].children.as_ref().unwrap()[0];
    assert_eq!(
        (&*disk.name, &disk.disabled, &*disk.origin()),
        ("other", &json!(true), "from base, changed by mine.yml")
    );
    Ok(())
}

#[test]
fn inserted_and_replaced_children_can_be_patched_in_the_same_file() -> Result<()> {
    let patch = "
- {id: world, config: [{id: fresh, name: x}]}
- {id: world, insert: [{name: y}, {name: y}]}
- {id: fresh, disabled: true}
- {id: y-2, disabled: true}";
    let Composition { rows, warnings } = patched(patch)?;
    let children = rows[1].children.iter().flatten().map(|row| (&*row.id, row.disabled == true));
    assert_eq!(children.collect::<Vec<_>>(), [("fresh", true), ("y", false), ("y-2", true)]);
    assert_eq!(warnings, [""; 0]);
    Ok(())
}

#[test]
fn an_unknown_id_is_skipped_with_its_line_and_a_suggestion() -> Result<()> {
    let warnings = patched("# mine\n- id: shell\n\n- id: shel\n  disabled: true")?.warnings;
    assert_eq!(warnings, ["mine.yml:4: skipped: no row has the id `shel` (did you mean `shell`?)"]);
    Ok(())
}

#[test]
fn a_broken_patch_names_its_file_and_line() {
    for (patch, message) in [
        (
            "- id: shell\n- id: disk\n  disable: true",
            "mine.yml:2: disable: unknown field `disable`",
        ),
        ("- id: shell\n  config: [1\n", "at line 3"),
        ("id: shell", "mine.yml:1: a patch is a YAML list"),
        ("- id: shell\n- insert: [{id: disk, name: x}]", "mine.yml:2: two rows have the id `disk`"),
        ("- id: shell\n  id: disk", "duplicate entry"),
        ("- id: shell\n  disabled: !js process.env.X", "the tag `!js` is not supported"),
        ("- id: shell\n- 7", "mine.yml:2:"),
        ("- insert:\n    - name: x\n  config: {a: 1}", "a field stands beside `insert`"),
        ("- {id: shell, config: {a: .nan}}", "not a finite number"),
        ("- id: shell\n\tdisabled: true", "mine.yml:2: line 2 has a tab"),
        ("- id: shell\n  config: {a:\u{a0}1}", "mine.yml:2: line 2 has a no-break"),
        ("```yaml\n- id: shell\n```", "line 1 has a Markdown code fence"),
    ] {
        let error = format!("{:#}", patched(patch).err().expect(patch));
        assert!(error.starts_with("mine.yml") && error.contains(message), "{patch} gave: {error}");
    }
}

#[test]
fn empty_files_and_merge_keys_are_fine() -> Result<()> {
    assert_eq!(patched("")?.rows, patched("# nothing yet\n")?.rows);
    let rows = patched(
        "- {id: disk, config: &shared {a: 1}}\n- {id: shell, config: {<<: *shared, b: 2}}",
    )?
    .rows;
    assert_eq!(rows[0].config, json!({"a": 1, "b": 2}));
    Ok(())
}

#[test]
fn an_alias_bomb_is_refused() {
    let bomb = format!("a: &a [{}]\nb: [{}]", ["1"; 3000].join(","), ["*a"; 3000].join(","));
    assert!(yaml::parse(&bomb).unwrap_err().to_string().contains("limit of 16 MiB"));
}

#[test]
fn a_dump_composes_to_the_same_rows() -> Result<()> {
    let rows = patched("- {id: shell, inject: [fs], isolate: {fs: x}, config: {text: \"a\\n\\n# b\\n\", key: {$env: K}}}")?.rows;
    let text = dump(&rows)?;
    let again = compose(&[Layer { name: "dump".into(), text: text.clone() }])?.rows;
    let without_comments =
        |text: String| text.lines().filter(|line| !line.contains("# from")).collect::<String>();
    assert_eq!(again[0].config, rows[0].config);
    assert_eq!(without_comments(dump(&again)?), without_comments(text));
    Ok(())
}

#[test]
fn files_read_the_same_however_they_were_saved() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let text = "- id: shell\r\n  config: {a: é}\r\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16] {
        std::fs::write(&file, bytes)?;
        assert_eq!(
            patched(&config_file::read_text(file.path())?.unwrap())?.rows[0].config,
            json!({"a": "é"})
        );
    }
    for (bytes, message) in
        [(b"a: caf\xE9".to_vec(), "not UTF-8"), (vec![b'#'; (1 << 20) + 1], "limit of 1 MiB")]
    {
        std::fs::write(&file, bytes)?;
        assert!(config_file::read_text(file.path()).unwrap_err().to_string().contains(message));
    }
    Ok(())
}

#[test]
fn substitutions_are_typed() -> Result<()> {
    let substitutions = Substitutions { home: "/h".into() };
    let config = json!([{"$env": "DSH_NEVER_SET", "default": 3}, {"$home": "x"}, {"$platform": std::env::consts::OS}]);
    assert_eq!(substitutions.apply(&config)?, json!([3, "/h/x", true]));
    assert!(substitutions.flag(&json!({"$env": "PATH", "default": false})).is_err());
    assert!(substitutions.flag(&json!({"$evn": "PATH"})).is_err());
    Ok(())
}

#[test]
fn a_default_is_substituted_and_a_stray_key_refused() -> Result<()> {
    let substitutions = Substitutions { home: "/h".into() };
    let nested = json!({"$env": "DSH_NEVER_SET", "default": {"$home": "x"}});
    assert_eq!(substitutions.apply(&nested)?, "/h/x");
    let typo = substitutions.apply(&json!({"$env": "DSH_NEVER_SET", "defualt": 1})).unwrap_err();
    assert!(typo.to_string().contains("did you mean `default`"), "{typo}");
    Ok(())
}

#[test]
fn merge_keys_chain() -> Result<()> {
    let value =
        yaml::parse("a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: [*b, {x: 3, z: 3}]}")?;
    assert_eq!(value["c"], json!({"x": 1, "y": 2, "z": 3}));
    Ok(())
}

#[test]
fn a_skipped_item_changes_nothing_and_warnings_are_few() -> Result<()> {
    let item = "- {id: shell, disabled: true, insert: [{name: x}]}\n";
    let Composition { rows, warnings } = patched(&item.repeat(25))?;
    assert_eq!(rows, patched("")?.rows);
    assert_eq!(warnings[10..], ["15 more items are skipped"]);
    Ok(())
}
