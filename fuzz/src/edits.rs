//! Spoiling a recording's files. Most edits keep framing, syntax and checksums whole.

use std::path::Path;

use rmpv::Value;

use crate::dice::Dice;
use crate::stage::{Entry, Files};

const BLOCK: usize = 128 << 10;

pub fn spoil(files: &mut Files, dice: &mut Dice) {
    let paths: Vec<_> = files.keys().cloned().collect();
    // Summaries have the most places to go wrong in.
    let summaries = paths.iter().filter(|path| path.ends_with("summary.zst"));
    let choices: Vec<_> = summaries.flat_map(|path| [path; 4]).chain(&paths).collect();
    let path = *dice.pick(&choices);
    let Some(Entry::Plain(bytes)) = files.get_mut(path) else { return };
    match dice.byte() {
        0..232 => spoil_within(path, bytes, dice),
        232..248 => spoil_bytes(bytes, dice),
        248 | 249 if paths.len() > 1 => _ = files.remove(path),
        250 => _ = files.insert(path.into(), Entry::Pipe),
        251 | 252 => {
            _ = files.insert(path.into(), Entry::Link(["T.npy", "events.log"][dice.below(2)]))
        }
        _ => {
            let folder = path.parent().filter(|it| *it != Path::new(""));
            files.insert(folder.unwrap_or("running".as_ref()).into(), Entry::Link(""));
        }
    }
}

fn spoil_within(path: &Path, bytes: &mut Vec<u8>, dice: &mut Dice) {
    let spoilt = match path.extension().and_then(|it| it.to_str()) {
        Some("json") => spoil_json(bytes, dice),
        Some("jsonl") => spoil_line(bytes, dice),
        Some("zst") if path.ends_with("events.log.zst") => {
            zstd::decode_all(&bytes[..]).ok().map(|mut log| {
                spoil_bytes(&mut log, dice);
                packed(&log)
            })
        }
        Some("zst") => spoil_message_pack(bytes, dice),
        _ => None,
    };
    match spoilt {
        Some(spoilt) => *bytes = spoilt,
        None => spoil_bytes(bytes, dice),
    }
}

/// Among the words that are in use, since most of a log is zeros.
pub fn spoil_bytes(bytes: &mut Vec<u8>, dice: &mut Dice) {
    let words = bytes.chunks(4).enumerate().filter(|(_, word)| *word != [0; 4]);
    let used: Vec<_> = words.map(|(at, _)| 4 * at).chain([0]).collect();
    let at = (dice.pick(&used) + dice.below(4) / 3 * dice.below(8)).min(bytes.len());
    let new = dice.number().to_le_bytes();
    match [1, 4, 4, 8, 1, 4, 2, 0][dice.below(8)] {
        0 => bytes.truncate(at),
        width => bytes[at..].iter_mut().zip(&new[..width]).for_each(|(old, new)| *old = *new),
    }
}

/// A plain log as `events.log.zst`.
pub fn packed(log: &[u8]) -> Vec<u8> {
    let with_prefix = |block| {
        let frame = zstd::bulk::compress(block, 1).unwrap();
        let prefix = [0x184d_2a50, 4, frame.len() as u32].map(u32::to_le_bytes);
        [prefix.as_flattened(), &frame].concat()
    };
    log.chunks(BLOCK).flat_map(with_prefix).collect()
}

fn spoil_json(text: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut value = serde_json::from_slice(text).ok()?;
    spoil_tree(&mut value, dice);
    serde_json::to_vec(&value).ok()
}

fn spoil_line(text: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut lines: Vec<_> = text.split(|byte| *byte == b'\n').map(Vec::from).collect();
    let at = dice.below(lines.len());
    lines[at] = spoil_json(&lines[at], dice)?;
    Some(lines.join(&b'\n'))
}

/// A summary, samples or kept stacks: compressed frames with a value in each.
fn spoil_message_pack(mut bytes: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut parts = Vec::new();
    while !bytes.is_empty() {
        let frame = bytes.split_off(..zstd::zstd_safe::find_frame_compressed_size(bytes).ok()?)?;
        parts.push(zstd::decode_all(frame).ok()?);
    }
    if dice.one_in(8) {
        let at = dice.below(parts.len());
        spoil_bytes(parts.get_mut(at)?, dice);
    } else {
        let values = parts.iter().map(|part| rmpv::decode::read_value(&mut &part[..]).ok());
        let mut all = Value::Array(values.collect::<Option<_>>()?);
        spoil_tree(&mut all, dice);
        let plain = |part: &Value| {
            let mut plain = Vec::new();
            rmpv::encode::write_value(&mut plain, part).unwrap();
            plain
        };
        parts = all.as_array()?.iter().map(plain).collect();
    }
    Some(parts.iter().flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect())
}

fn spoil_tree(root: &mut Value, dice: &mut Dice) {
    let mut count = 0;
    find(root, &mut |_| {
        count += 1;
        false
    });
    let mut before = dice.below(count.max(257)) % count;
    find(root, &mut |value| {
        before = before.wrapping_sub(1);
        (before == usize::MAX).then(|| spoil_value(value, dice)).is_some()
    });
}

/// Visits every value, and every key that is no field's name, until `is_it` says so.
fn find(value: &mut Value, is_it: &mut dyn FnMut(&mut Value) -> bool) -> bool {
    is_it(value)
        || match value {
            Value::Array(items) => items.iter_mut().any(|it| find(it, is_it)),
            Value::Map(fields) => (fields.iter_mut())
                .any(|(key, it)| !key.is_str() && find(key, is_it) || find(it, is_it)),
            _ => false,
        }
}

/// It mostly keeps its type.
fn spoil_value(value: &mut Value, dice: &mut Dice) {
    let how = dice.byte();
    match value {
        _ if how == 255 => *value = Value::Nil,
        Value::Integer(old) if how >= 192 => {
            *value = old.as_u64().unwrap_or(0).wrapping_add_signed(i64::from(how) - 224).into()
        }
        Value::Integer(_) | Value::Nil if how % 4 != 3 => *value = dice.number().into(),
        Value::Integer(_) => *value = (dice.number() as i32).into(),
        Value::F64(_) => *value = dice.real().into(),
        Value::Nil if how >= 128 => *value = dice.real().into(),
        Value::Boolean(old) => *old = !*old,
        Value::Array(items) if items.is_empty() => {
            items.push(if how < 128 { dice.string().into() } else { dice.number().into() })
        }
        Value::Array(items) => spoil_list(items, how, dice),
        Value::Map(fields) if !fields.is_empty() => spoil_list(fields, how, dice),
        _ => *value = dice.string().into(),
    }
}

fn spoil_list<T: Clone>(items: &mut Vec<T>, how: u8, dice: &mut Dice) {
    let (at, other) = (dice.below(items.len()), dice.below(items.len()));
    match how % 4 {
        0 => _ = items.remove(at),
        1 => items.truncate(at),
        2 => items.insert(other, items[at].clone()),
        _ => items.swap(at, other),
    }
}
