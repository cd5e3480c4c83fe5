//! Moves values between lanes and between registers: DPP, permutes, lane reads and writes, and indexing by M0.

use super::alu::operation::types::{B32, B64};
use super::alu::ports::Source;
use super::{Action, action, for_each_lane};
use crate::syntax::{Decoded, Site, Statement, parse_integer};
use crate::value::{Value, low_bits, set_bits};
use crate::wave::{M0, Wave};
use crate::{Fault, Generation, Sink};

/// Where one lane gets its value.
pub(super) enum Fetch {
    Lane(usize),
    Zero,
    /// The lane is not written.
    Skip,
}

/// Gives a lane's source from its own index and the control's argument, if there is one in range.
type Pattern = fn(usize, usize) -> Option<usize>;

const DPP_PATTERNS: [(&str, Pattern); 12] = [
    ("row_shl", |lane, by| (lane % 16 + by < 16).then(|| lane + by)),
    ("row_shr", |lane, by| (lane % 16 >= by).then(|| lane - by)),
    ("row_ror", |lane, by| Some(lane & !15 | (lane + 16 - by) & 15)),
    ("row_mirror", |lane, _| Some(lane ^ 15)),
    ("row_half_mirror", |lane, _| Some(lane ^ 7)),
    ("row_share", |lane, index| Some(lane & !15 | index)),
    ("row_xmask", |lane, mask| Some(lane ^ mask)),
    ("row_bcast", |lane, last| (lane > last).then(|| (lane & !last) - 1)),
    ("wave_shl", |lane, _| (lane < 63).then(|| lane + 1)),
    ("wave_shr", |lane, _| lane.checked_sub(1)),
    ("wave_rol", |lane, _| Some((lane + 1) % 64)),
    ("wave_ror", |lane, _| Some((lane + 63) % 64)),
];

/// The data-parallel modifiers, which make source 0 come from another lane.
pub(super) struct Dpp {
    sources: Vec<Option<usize>>,
    /// The lanes that `row_mask` and `bank_mask` leave on.
    enabled: u64,
    reads_inactive: bool,
    missing_is_zero: bool,
}

impl Dpp {
    pub fn decode(statement: &mut Statement) -> Decoded<Option<Dpp>> {
        let Some(sources) = Self::pattern(statement)? else { return Ok(None) };
        let (rows, banks) = (statement.number("row_mask")?, statement.number("bank_mask")?);
        let is_on = |lane: &usize| {
            rows.unwrap_or(15) >> (lane / 16) & banks.unwrap_or(15) >> (lane / 4 % 4) & 1 != 0
        };
        let enabled = (0..64).filter(is_on).map(|lane| 1 << lane).sum();
        // DPP8 has no masks, and always reads an inactive lane as zero.
        let missing_is_zero = statement.modifier("bound_ctrl").is_some() || rows.is_none();
        Ok(Some(Dpp { sources, enabled, reads_inactive: statement.flag("fi"), missing_is_zero }))
    }

    fn pattern(statement: &mut Statement) -> Decoded<Option<Vec<Option<usize>>>> {
        for (name, size) in [("quad_perm", 4), ("dpp8", 8)] {
            if let Some(picks) = statement.list(name)? {
                return Ok(Some(within_groups(&picks, size)?.into_iter().map(Some).collect()));
            }
        }
        Ok(DPP_PATTERNS.iter().find_map(|(name, pattern)| {
            let argument = parse_integer(&statement.modifier(name)?).unwrap_or(0) as usize;
            Some((0..64).map(|lane| pattern(lane, argument)).collect())
        }))
    }

    pub fn fetch(&self, lane: usize, exec: u64) -> Fetch {
        match self.sources[lane].filter(|source| self.reads_inactive || exec >> source & 1 != 0) {
            _ if self.enabled >> lane & 1 == 0 => Fetch::Skip,
            Some(source) => Fetch::Lane(source),
            None if self.missing_is_zero => Fetch::Zero,
            None => Fetch::Skip,
        }
    }
}

/// Repeats a choice of lanes for every group of `size`.
fn within_groups(picks: &[usize], size: usize) -> Decoded<Vec<usize>> {
    if picks.len() != size || picks.iter().any(|&pick| pick >= size) {
        return Err(format!("expected {size} lanes, each below {size}"));
    }
    Ok((0..64).map(|lane| lane / size * size + picks[lane % size]).collect())
}

pub(super) fn decode(
    name: &str,
    statement: &mut Statement,
    site: &Site,
) -> Decoded<Option<Action>> {
    match name {
        "v_readlane_b32" | "v_readfirstlane_b32" => read_lane(name == "v_readlane_b32", statement),
        "v_writelane_b32" => write_lane(statement),
        "v_mbcnt_lo_u32_b32" => count_lanes_below(0, statement),
        "v_mbcnt_hi_u32_b32" => count_lanes_below(32, statement),
        "v_permlane16_b32" => permute_rows(0, statement),
        "v_permlanex16_b32" => permute_rows(16, statement),
        "v_permlane64_b32" => {
            let (destination, source) = (statement.vgprs(1)?, statement.vgprs(1)?);
            let other_half = site.target.wave_size - 32;
            gather(destination, move |wave, lane| {
                Ok((other_half != 0).then(|| wave.vector(source, 1, lane ^ 32)))
            })
        }
        "ds_swizzle_b32" => {
            let (destination, source) = (statement.vgprs(1)?, statement.vgprs(1)?);
            let lanes = swizzle_pattern(&statement.modifier("offset").unwrap_or("0".into()))
                .ok_or("unknown swizzle")?;
            gather(destination, move |wave, lane| {
                active_or_zero(wave, source, lanes[lane]).map(Some)
            })
        }
        "ds_bpermute_b32" => backward_permute(statement, site),
        "v_mqsad_u32_u8" => sliding_differences(statement),
        "v_swap_b32" => {
            let (first, second) = (statement.vgprs(1)?, statement.vgprs(1)?);
            for_each_lane(move |machine, lane| {
                let values = [first, second].map(|register| machine.wave.vector(register, 1, lane));
                machine.wave.set_vector(first, 1, lane, values[1]);
                machine.wave.set_vector(second, 1, lane, values[0]);
                Ok(())
            })
        }
        "v_movrels_b32" | "v_movreld_b32" => {
            indexed_vector_move(name == "v_movrels_b32", statement)
        }
        "s_movrels_b32" | "s_movrels_b64" => {
            indexed_scalar_read(if name.ends_with("64") { 2 } else { 1 }, statement)
        }
        _ => Ok(None),
    }
}

/// Computes every active lane, and then writes those that gave a value.
fn gather(
    destination: usize,
    compute: impl Fn(&Wave, usize) -> Result<Option<Value>, Fault> + Send + Sync + 'static,
) -> Decoded<Option<Action>> {
    action(move |machine| {
        let wave = &mut *machine.wave;
        let values =
            wave.active_lanes()?.map(|lane| Ok(compute(wave, lane)?.map(|value| (lane, value))));
        for (lane, value) in values.collect::<Result<Vec<_>, Fault>>()?.into_iter().flatten() {
            wave.set_vector(destination, 1, lane, value);
        }
        Ok(())
    })
}

fn active_or_zero(wave: &Wave, register: usize, lane: usize) -> Result<Value, Fault> {
    Ok(if wave.exec()? >> lane & 1 != 0 { wave.vector(register, 1, lane) } else { Value::ZERO })
}

fn lane_index(selector: &Source, wave: &Wave) -> Value {
    selector.read(wave, 0).field(0, wave.target.wave_size.ilog2())
}

fn read_lane(has_selector: bool, statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, source) = (statement.sgprs(1)?, statement.vgprs(1)?);
    let selector = has_selector.then(|| Source::uniform(statement, B32)).transpose()?;
    action(move |machine| {
        let wave = &mut *machine.wave;
        let lane = match &selector {
            Some(selector) => lane_index(selector, wave).get().map(|lane| lane as usize),
            None => Some(set_bits(wave.exec()?).next().unwrap_or(0)),
        };
        wave.set_scalar(
            destination,
            1,
            lane.map_or(Value::unknown(32), |lane| wave.vector(source, 1, lane)),
        );
        Ok(())
    })
}

fn write_lane(statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = statement.vgprs(1)?;
    let (source, selector) = (Source::uniform(statement, B32)?, Source::uniform(statement, B32)?);
    action(move |machine| {
        let lane = lane_index(&selector, machine.wave).require(Sink::Address)? as usize;
        machine.wave.set_vector(destination, 1, lane, source.read(machine.wave, 0));
        Ok(())
    })
}

/// Four masked sums of differences, each a byte further along the first source.
fn sliding_differences(statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = statement.vgprs(4)?;
    let (bytes, reference) =
        (Source::new(statement.operand()?, B64)?, Source::new(statement.operand()?, B32)?);
    let sums = statement.vgprs(4)?;
    for_each_lane(move |machine, lane| {
        let wave = &mut *machine.wave;
        let known = bytes.read(wave, lane).get().zip(reference.read(wave, lane).get());
        let results = [0, 1, 2, 3].map(|shift| {
            let ((bytes, reference), sum) = known.zip(wave.vector(sums + shift, 1, lane).get())?;
            let pairs =
                bytes.to_le_bytes().into_iter().skip(shift).zip((reference as u32).to_le_bytes());
            Some(
                sum + pairs
                    .filter(|pair| pair.1 != 0)
                    .map(|(a, b)| u64::from(a.abs_diff(b)))
                    .sum::<u64>(),
            )
        });
        for (register, result) in (destination..).zip(results) {
            wave.set_vector(register, 1, lane, result.map_or(Value::unknown(32), Value::known));
        }
        Ok(())
    })
}

fn count_lanes_below(first_lane: u32, statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = statement.vgprs(1)?;
    let (mask, addend) =
        (Source::new(statement.operand()?, B32)?, Source::new(statement.operand()?, B32)?);
    gather(destination, move |wave, lane| {
        let below =
            mask.read(wave, lane).field(0, (lane as u32).saturating_sub(first_lane).min(32));
        let sum = below
            .get()
            .zip(addend.read(wave, lane).get())
            .map(|(below, addend)| u64::from(below.count_ones()) + addend);
        Ok(Some(sum.map_or(Value::unknown(32), Value::known)))
    })
}

/// Each lane picks one from its own row of 16, or from the neighbouring row if `row_flip` is 16.
fn permute_rows(row_flip: usize, statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, source) = (statement.vgprs(1)?, statement.vgprs(1)?);
    let (low, high) = (Source::uniform(statement, B32)?, Source::uniform(statement, B32)?);
    let options = statement.bit_list("op_sel")?.unwrap_or(0);
    let (reads_inactive, missing_is_zero) = (options & 1 != 0, options & 2 != 0);
    gather(destination, move |wave, lane| {
        let picks = low.read(wave, 0).with_field(32, 32, high.read(wave, 0));
        let Some(pick) = picks.field(lane as u32 % 16 * 4, 4).get() else {
            return Ok(Some(Value::unknown(32)));
        };
        let other = (lane & !15 ^ row_flip) + pick as usize;
        let is_readable = reads_inactive || wave.exec()? >> other & 1 != 0;
        Ok(if is_readable {
            Some(wave.vector(source, 1, other))
        } else {
            missing_is_zero.then_some(Value::ZERO)
        })
    })
}

fn swizzle_pattern(text: &str) -> Option<Vec<usize>> {
    let by_masks = |and: usize, or: usize, xor: usize| {
        Some((0..64).map(|lane| (lane & (and | 32) | or) ^ xor).collect())
    };
    if text == "0" {
        return by_masks(0, 0, 0);
    }
    let (mode, arguments) = text.strip_prefix("swizzle(")?.strip_suffix(')')?.split_once(',')?;
    if mode == "BITMASK_PERM" {
        let bits = |letters: &str| {
            arguments
                .trim_matches('"')
                .chars()
                .fold(0, |mask, letter| mask << 1 | usize::from(letters.contains(letter)))
        };
        return by_masks(bits("pi"), bits("1"), bits("i"));
    }
    let numbers: Vec<usize> =
        arguments.split(',').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
    match (mode, &numbers[..]) {
        ("QUAD_PERM", picks) => within_groups(picks, 4).ok(),
        ("SWAP", &[size @ 1..=16]) => by_masks(31, 0, size),
        ("REVERSE", &[size @ 2..=32]) => by_masks(31, 0, size - 1),
        ("BROADCAST", &[size @ 2..=32, lane @ 0..32]) => by_masks(32 - size, lane, 0),
        _ => None,
    }
}

fn backward_permute(statement: &mut Statement, site: &Site) -> Decoded<Option<Action>> {
    let (destination, address, source) =
        (statement.vgprs(1)?, statement.vgprs(1)?, statement.vgprs(1)?);
    let offset = statement.number("offset")?.unwrap_or(0) as u64;
    // gfx10 and gfx11 run a wave64 as two halves, and neither sees the other.
    let is_split = matches!(site.target.generation, Generation::Gfx10 | Generation::Gfx11);
    let reach = low_bits(if is_split { 5 } else { site.target.wave_size.ilog2() }) as usize;
    gather(destination, move |wave, lane| {
        let Some(address) = wave.vector(address, 1, lane).get() else {
            return Ok(Some(Value::unknown(32)));
        };
        active_or_zero(wave, source, lane & !reach | ((address + offset) / 4) as usize & reach)
            .map(Some)
    })
}

fn indexed_vector_move(indexes_source: bool, statement: &mut Statement) -> Decoded<Option<Action>> {
    let destination = statement.vgprs(1)?;
    if indexes_source {
        let first = statement.vgprs(1)?;
        return gather(destination, move |wave, lane| {
            let register = first + wave.scalar(M0, 1).require(Sink::Address)? as usize;
            wave.check_allocation(0, register + 1)?;
            Ok(Some(wave.vector(register, 1, lane)))
        });
    }
    let source = Source::new(statement.operand()?, B32)?;
    for_each_lane(move |machine, lane| {
        let register = destination + machine.wave.scalar(M0, 1).require(Sink::Address)? as usize;
        machine.wave.check_allocation(0, register + 1)?;
        machine.wave.set_vector(register, 1, lane, source.read(machine.wave, lane));
        Ok(())
    })
}

fn indexed_scalar_read(count: usize, statement: &mut Statement) -> Decoded<Option<Action>> {
    let (destination, first) = (statement.sgprs(count)?, statement.sgprs(count)?);
    action(move |machine| {
        let register = first + machine.wave.scalar(M0, 1).require(Sink::Address)? as usize;
        machine.wave.check_allocation(register + count, 0)?;
        machine.wave.set_scalar(destination, count, machine.wave.scalar(register, count));
        Ok(())
    })
}
