use dsh_protocol::review::ReviewAction::{Keep, Reject};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A weave, driven by whole texts.
#[derive(Default)]
struct Loom {
    weave: Weave,
    next_edit: u64,
    turn: u32,
}

impl Loom {
    fn new(text: &str) -> Self {
        Self::default().user(text)
    }

    fn user(mut self, text: &str) -> Self {
        match self.weave.change_after(text) {
            Some(change) => self.weave.revert(change),
            None => self.weave.follow(&lines::typed_edits(&self.weave.text(), text)),
        }
        assert_eq!(self.weave.text(), text);
        self
    }

    fn agent(mut self, text: &str) -> Self {
        self.turn += 1;
        let edits = lines::exact_edits(&self.weave.text(), text);
        self.weave.change(&edits, self.turn, &mut self.next_edit);
        assert_eq!(self.weave.text(), text);
        self
    }

    fn hunks(&self) -> Vec<String> {
        let show =
            |hunk: Hunk| format!("{}:{}>{}", hunk.range.start.line, hunk.old_text, hunk.new_text);
        self.weave.hunks().into_iter().map(show).collect()
    }

    fn ids(&self) -> Vec<String> {
        self.weave.hunks().into_iter().map(|hunk| hunk.id).collect()
    }
}

#[test]
fn a_hunk_moves_with_typing_and_keeps_its_id() {
    let loom = Loom::new("a\ncat\nz\n").agent("a\ndog\nz\n");
    let ids = loom.ids();
    let loom = loom.user("top\na\nabove\ndog\nbelow\nz\n");
    assert_eq!(loom.hunks(), ["3:cat\n>dog\n"]);
    assert_eq!(loom.ids(), ids);
}

#[test]
fn a_later_line_never_parts_the_two_sides_of_an_edit() {
    for newest in ["g(0)\nf(3) mine\n", "g(0)\nf(4) mine\n"] {
        let loom = Loom::new("f(1) mine\n").agent("f(2) mine\n").agent("f(3) mine\n").agent(newest);
        let loom = loom.user(&newest.replace("g(0)", "g(0) too"));
        assert_eq!(loom.hunks(), [format!("1:f(1) mine\n>{}", &newest[5..])]);
    }
}

#[test]
fn a_line_that_the_user_changed_leaves_its_hunk() {
    let mut loom = Loom::new("f(1)\ng(1)\nh(1)\n").agent("f(2)\ng(2)\nh(2)\n");
    loom = loom.user("f(2)\ng(2) mine\nh(2)\n");
    assert_eq!(loom.hunks(), ["0:f(1)\n>f(2)\n", "2:h(1)\n>h(2)\n"]);
    assert!(loom.weave.undo(1, 9));
    assert_eq!(loom.weave.text(), "f(1)\ng(2) mine\nh(1)\n");
}

#[test]
fn edits_of_one_place_make_one_hunk_with_a_new_id() {
    let loom = Loom::new("cat\n").agent("dog\n");
    let ids = loom.ids();
    let loom = loom.agent("eel\n");
    assert_eq!(loom.hunks(), ["0:cat\n>eel\n"]);
    assert_ne!(loom.ids(), ids);
    assert!(loom.agent("cat\n").hunks().is_empty());
}

#[test]
fn an_undo_in_the_editor_takes_back_one_edit() {
    let loom = Loom::new("a\nb\nc\n").agent("a\nX\nc\n").agent("a\nY\nc\n").user("a\nX\nc\n");
    assert_eq!(loom.hunks(), ["1:b\n>X\n"]);
    let mut loom = loom.agent("X\nc\n").user("a\nb\nc\n");
    assert!(loom.hunks().is_empty());
    assert!(!loom.weave.undo(1, 9));
    assert_eq!(loom.weave.text(), "a\nb\nc\n");
}

#[test]
fn a_blank_line_typed_beside_a_removal_is_the_users() {
    let loom = Loom::new("a\nb\n\nc\nz\n").agent("a\nz\n").user("a\n\nz\n");
    assert_eq!(loom.weave.original(), "a\n\nb\n\nc\nz\n");
}

#[test]
fn line_ends_that_the_editor_changes_are_not_typing() {
    let loom = Loom::new("a\r\ncat").agent("a\r\ndog").user("a\ndog\n");
    assert_eq!(loom.hunks(), ["1:cat\n>dog\n"]);
}

#[test]
fn a_kept_hunk_leaves_review_but_still_rewinds() {
    let mut loom = Loom::new("cat\n").agent("dog\n");
    loom.weave.resolve(Keep, |_| true);
    loom = loom.agent("eel\n");
    assert_eq!(loom.hunks(), ["0:dog\n>eel\n"]);
    loom.weave.undo(1, 9);
    loom = loom.user("cat\nmine\n");
    loom.weave.redo(9);
    assert_eq!(loom.weave.text(), "eel\nmine\n");
    loom.weave.resolve(Reject, |_| true);
    assert_eq!(loom.weave.text(), "dog\nmine\n");
}

#[test]
fn text_that_the_agent_moved_outlives_an_overlap() {
    let extracted =
        Loom::new("main\nmine 1\nmine 2\nend\n").agent("main\ncall\nend\nfn\n mine 1\n mine 2\n");
    let mut loom = extracted.user("main\ncall(x)\nend\nfn\n mine 1\n mine 2\n");
    assert!(loom.weave.undo(1, 9));
    assert_eq!(loom.weave.text(), "main\ncall(x)\nmine 1\nmine 2\nend\n");

    let wrapped = Loom::new("one two three mine\nfour five six\n")
        .agent("one two three\nmine four five six\n");
    let mut loom = wrapped.user("one two three!\nmine four five six\n");
    loom.weave.undo(1, 9);
    assert_eq!(loom.weave.text(), "one two three!\none two three mine\nfour five six\n");
}

#[test]
fn removed_lines_return_between_neighbours_that_the_user_changed() {
    let loom = Loom::new("one\ntwo\nthree\n").agent("one\nthree\n").user("one!\nmine\nthree!\n");
    assert_eq!(loom.weave.original(), "one!\ntwo\nmine\nthree!\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn every_version_comes_back_byte_for_byte(
        texts in prop::collection::vec("[ab\r\n\n🙂]{0,14}", 2..6),
    ) {
        let mut loom = texts[1..].iter().fold(Loom::new(&texts[0]), |loom, text| loom.agent(text));
        prop_assert_eq!(&loom.weave.original(), &texts[0]);
        for turn in (1..texts.len()).rev() {
            loom.weave.undo(turn as u32, turn as u64);
            prop_assert_eq!(&loom.weave.text(), &texts[turn - 1]);
        }
        for (turn, text) in texts.iter().enumerate().skip(1) {
            loom.weave.redo(turn as u64);
            prop_assert_eq!(&loom.weave.text(), text);
        }
    }

    #[test]
    fn going_back_in_the_editor_leaves_nothing_to_rewind(
        texts in prop::collection::vec("([abc]\n){0,8}", 2..5),
    ) {
        let loom = texts[1..].iter().fold(Loom::new(&texts[0]), |loom, text| loom.agent(text));
        let mut loom = loom.user(&texts[0]);
        prop_assert!(loom.hunks().is_empty());
        loom.weave.undo(1, 1);
        prop_assert_eq!(&loom.weave.text(), &texts[0]);
    }

    #[test]
    fn any_mix_of_authors_keeps_the_text_and_distinct_ids(
        steps in prop::collection::vec((0..5u8, "[abc\r\n\n\n]{0,16}"), 1..10),
    ) {
        let mut loom = Loom::default();
        for (kind, text) in steps {
            match kind {
                0 => loom = loom.user(&text),
                1 => _ = loom.weave.undo(loom.turn, 1),
                2 => _ = loom.weave.redo(1),
                3 => loom.weave.resolve([Keep, Reject][text.len() % 2], |id| id.ends_with('0')),
                _ => loom = loom.agent(&text),
            }
            let ids = loom.ids();
            prop_assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
        }
    }
}
