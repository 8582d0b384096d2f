//! Made-up logs of up to four ranks, which may then be folded, sealed and spoilt.

#![no_main]

use wakeline_fuzz::dice::Dice;
use wakeline_fuzz::{commands, compaction, edits, faults, script, stage};

libfuzzer_sys::fuzz_target!(|input: &[u8]| faults::attempt(input, || run(Dice(input))));

fn run(mut dice: Dice) {
    let [command, stages, horizon, cut] = [(); 4].map(|()| dice.byte());
    let mut blows = Dice(dice.bytes(24));
    let (first, second) = dice.0.split_at(usize::from(cut).min(dice.0.len()));
    let ranks = if stages & 1 == 0 { 1 } else { [2, 2, 3, 4][usize::from(stages >> 6)] };
    let files = script::recording(&[dice.0, second, first, dice.0][..ranks]);
    let mut root = stage::set("run", &files);

    let (folds, is_sealed, blow_count) = (stages >> 1 & 3, stages & 8 != 0, stages >> 4 & 3);
    for fold in 0..folds.min(2) {
        compaction::fold(&root, |_| [script::START + (1 << (horizon % 40) << fold); 2]);
    }
    if is_sealed {
        compaction::seal(&root);
    }
    if blow_count > 0 {
        let mut files = stage::load(&root);
        (0..blow_count).for_each(|_| edits::spoil(&mut files, &mut blows));
        root = stage::set("run", &files);
    }

    let other = || commands::index(&stage::set("other", &script::recording(&[first])));
    for process in commands::run(&root, command, other).iter().flat_map(|it| &it.processes) {
        let on_rows: u128 = process.rows.iter().map(|row| u128::from(row.wall_ns)).sum();
        assert!(blow_count > 0 || on_rows == process.wall_ns.into(), "time does not add up");
    }
}
