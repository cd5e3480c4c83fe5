//! Runs two compilations of one of Mesa's shaders in the same made-up worlds, and compares their
//! stores, exports and messages bit for bit.
//!
//! No dword is both a sensible float and a sensible count, so the worlds differ in their mix. A world
//! in which the reference faults or hangs says nothing and is skipped.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wavesmith_core::{Stage, StageKind};
use wavesmith_emulator::{
    self as emulator, Arguments, Attribute, BufferDescriptor, Images, Imagined, Launch, Lookup,
    Program, World,
};

use crate::Loaded;

const RING_ADDRESS: u64 = 0x6000_0000_0000;
const PIXEL_INPUT_WIDTHS: [u64; 16] = [2, 2, 2, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1];
/// Out of eight dwords, how many are small integers in each world.
const INTEGER_SHARES: [u64; 6] = [0, 8, 2, 4, 1, 6];

pub struct Agreement {
    /// How many worlds the reference ran to its end in.
    pub worlds: usize,
    /// The largest share of the candidate's instructions that ran in one of them.
    pub coverage: f64,
}

/// IR text with zeros for its undefined values, which two compilers may rightly fill differently.
pub fn define_everything(ir: &str) -> String {
    ir.replace(" undef", " zeroinitializer").replace(" poison", " zeroinitializer")
}

/// How many SGPRs the arguments of the shader in this IR text take, with the ring's address.
fn input_sgprs(ir: &str) -> usize {
    let definition = ir.lines().find(|line| line.starts_with("define")).unwrap_or_default();
    let wide = ["i64 inreg", "addrspace(4) inreg", "addrspace(1) inreg", "<2 x i32> inreg"];
    let extra = [("<3 x i32> inreg", 2), ("<4 x i32> inreg", 3)]
        .into_iter()
        .chain(wide.map(|text| (text, 1)));
    2 + definition.matches("inreg").count()
        + extra.map(|(text, more)| more * definition.matches(text).count()).sum::<usize>()
}

/// The sign of a NaN is free, in a single and in each of two halves.
///
/// LLVM rounds a product to a half as `a * b + 0`, so there the sign of zero is free too.
fn agree(a: u32, b: u32, loses_sign_of_zero: bool) -> bool {
    let halves_agree = |shift: u32| {
        let (a, b) = ((a >> shift) as u16, (b >> shift) as u16);
        a == b || a ^ b == 0x8000 && (a & 0x7fff == 0x7e00 || a == 0 && loses_sign_of_zero)
    };
    halves_agree(0) && halves_agree(16) || f32::from_bits(a).is_nan() && a ^ b == 1 << 31
}

pub fn compare(ir: &str, reference: &Loaded, candidate: &Loaded) -> Result<Agreement, String> {
    let (expected_program, program) = (reference.program()?, candidate.program()?);
    let loses_sign_of_zero = reference.disassembly.contains("v_fma_mixlo_f16");
    let mut agreement = Agreement { worlds: 0, coverage: 0.0 };
    for (seed, integers) in (0..).zip(INTEGER_SHARES) {
        let dice = Dice { seed, integers };
        let Ok((expected, _)) =
            observe(reference, &expected_program, input_sgprs(ir), dice, 20_000)
        else {
            continue;
        };
        let (found, coverage) = observe(candidate, &program, input_sgprs(ir), dice, 200_000)
            .map_err(|error| format!("world {seed}: {error}"))?;
        for key in expected.keys().chain(found.keys()) {
            let (a, b) = (expected.get(key), found.get(key));
            if !a.zip(b).is_some_and(|(&a, &b)| agree(a, b, loses_sign_of_zero)) {
                return Err(format!("world {seed}: {key:x?} should be {a:x?}, but is {b:x?}"));
            }
        }
        agreement =
            Agreement { worlds: agreement.worlds + 1, coverage: agreement.coverage.max(coverage) };
    }
    Ok(agreement)
}

#[derive(Clone, Copy)]
struct Dice {
    seed: u64,
    integers: u64,
}

impl Dice {
    fn roll(self, what: u64) -> u64 {
        let mixed = (what ^ self.seed << 56).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed ^ mixed >> 32
    }

    /// Between -1 and 2, with few digits.
    fn float(self, what: u64) -> f32 {
        ((self.roll(what) >> 8) % 3072) as f32 / 1024.0 - 0.999_511_7
    }

    fn dword(self, what: u64) -> u32 {
        let roll = self.roll(what);
        match roll % 8 < self.integers {
            true => (roll >> 8) as u32 % 5 * if self.seed % 2 == 1 { 1 } else { 4 },
            false => self.float(what).to_bits() & !15,
        }
    }

    fn texel(self, lookup: &Lookup) -> [u32; 4] {
        let mut hasher = DefaultHasher::new();
        let same_nans = |bits: u32| if f32::from_bits(bits).is_nan() { u32::MAX } else { bits };
        let floats = lookup
            .gradients
            .iter()
            .chain(&lookup.bias)
            .chain(&lookup.reference)
            .chain(&lookup.min_level);
        let words = lookup.coordinates.iter().copied().chain(floats.map(|float| float.to_bits()));
        // A level of zero may be left out.
        (lookup.descriptor, lookup.sampler, lookup.offsets, lookup.level.unwrap_or(0) << 1)
            .hash(&mut hasher);
        words.map(same_nans).for_each(|word| word.hash(&mut hasher));
        [0, 1, 2, 3].map(|channel| self.dword(hasher.finish().wrapping_add(channel)))
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Store { address: u64 },
    Texel { descriptor: [u32; 8], coordinates: Vec<u32>, level: u32, channel: usize },
    Export { target: String, thread: usize, channel: usize },
    Done { target: String, thread: usize },
    Message { index: usize, name: String },
}

fn observe(
    code: &Loaded,
    program: &Program,
    sgprs: usize,
    dice: Dice,
    step_limit: u64,
) -> Result<(BTreeMap<Effect, u32>, f64), emulator::Error> {
    let (stage, scratch) = (&code.stages[0], BufferDescriptor::scratch(code.target).0);
    let mut world = World {
        images: Images::new(move |lookup| dice.texel(lookup)),
        imagined: Some(Imagined::new(move |address| dice.dword(address))),
        ..World::default()
    };
    code.map_tables(&mut world);
    world.memory.map_words(RING_ADDRESS, &scratch);
    let (launch, arguments) = set_up(code, stage, sgprs, dice);
    let outcome =
        emulator::run(program, &launch, &Arguments { step_limit, ..arguments }, &mut world)?;

    let mut effects = BTreeMap::new();
    for (address, byte) in
        world.imagined.take().map(|imagined| imagined.written).unwrap_or_default()
    {
        *effects.entry(Effect::Store { address: address & !3 }).or_insert(0) |=
            u32::from(byte) << (8 * (address % 4));
    }
    for ((descriptor, coordinates, level), texel) in world.images.all_stored() {
        let key = |channel| Effect::Texel {
            descriptor: *descriptor,
            coordinates: coordinates.clone(),
            level: *level,
            channel,
        };
        effects.extend((0..4).map(|channel| (key(channel), texel[channel])));
    }
    for export in outcome.exports {
        let (target, thread) = (export.target, export.thread);
        let key = |channel| Effect::Export { target: target.clone(), thread, channel };
        effects
            .extend((0..4).filter_map(|channel| Some((key(channel), export.channels[channel]?))));
        effects.insert(Effect::Done { target, thread }, export.done.into());
    }
    let messages =
        outcome.messages.into_iter().filter(|message| !message.name.contains("DEALLOC_VGPRS"));
    effects.extend(messages.enumerate().map(|(index, message)| {
        (Effect::Message { index, name: message.name }, message.m0.unwrap_or(0))
    }));
    Ok((effects, outcome.coverage))
}

/// One wave, with every argument made up but those that say how many lanes have work.
fn set_up(code: &Loaded, stage: &Stage, sgprs: usize, dice: Dice) -> (Launch, Arguments) {
    let lanes = code.target.wave_size;
    let register = |address| {
        stage.registers.iter().find(|entry| entry.0 == address).map_or(0, |entry| entry.1)
    };
    let column = |value: &dyn Fn(u64) -> u32| (0..lanes as u64).map(value).collect::<Vec<_>>();
    let mut arguments = Arguments { workgroup_size: [lanes, 1, 1], ..Arguments::default() };
    arguments.user_sgprs = (0..sgprs as u64)
        .map(|index| Dice { integers: dice.integers.max(5), ..dice }.dword(index))
        .collect();
    arguments.user_sgprs[..2].copy_from_slice(&[RING_ADDRESS as u32, (RING_ADDRESS >> 32) as u32]);
    let mut rsrc2 = u32::from(stage.scratch_size > 0);
    let kind = match stage.kind {
        StageKind::Cs | StageKind::Kernel => {
            const THREE_LOCAL_IDS: u32 = 2 << 11;
            arguments.user_sgprs[..2]
                .copy_from_slice(&BufferDescriptor::scratch(code.target).0[..2]);
            arguments.workgroup_size =
                if dice.seed < 3 { [lanes, 1, 1] } else { [8, lanes / 8, 1] };
            rsrc2 |= THREE_LOCAL_IDS | (sgprs as u32) << 1;
            emulator::Stage::Compute
        }
        StageKind::Ps => {
            // The last argument is the primitive mask, which the hardware supplies.
            arguments.user_sgprs.pop();
            rsrc2 |= (sgprs as u32 - 1) << 1;
            let (input_enable, input_address) = (register(0x286cc), register(0x286d0));
            for (input, width) in
                (0..).zip(PIXEL_INPUT_WIDTHS).filter(|(input, _)| input_address >> input & 1 != 0)
            {
                let value = |part: u64, lane: u64| {
                    dice.float(input << 16 | part << 8 | lane).abs().to_bits()
                };
                arguments.vgprs.extend((0..width).map(|part| column(&|lane| value(part, lane))));
            }
            let channel = |key: u64| Attribute {
                p0: dice.float(key),
                p10: dice.float(key + 1),
                p20: dice.float(key + 2),
            };
            arguments.attributes =
                (0..32).map(|index| [0, 1, 2, 3].map(|c| channel(index << 8 | c << 4))).collect();
            arguments.helper_threads = vec![1, 6, 7, 12, 13, 14];
            emulator::Stage::Pixel { input_enable, input_address }
        }
        _ => {
            let (vertices, primitives) = (lanes as u32 - 5, lanes as u32 - 9);
            arguments.user_sgprs[2] = primitives << 22 | vertices << 12;
            arguments.user_sgprs[3] = 1 << 28 | primitives << 8 | vertices;
            arguments.user_sgprs[5] = 0;
            let allocated = ((stage.rsrc1 & 63) + 1) * 256 / lanes as u32;
            let value = |register: u64, lane: u64| {
                ((lane + register) % 32 * 0x1_0001 % if register < 2 { u64::MAX } else { 0x1_0000 })
                    as u32
            };
            arguments.vgprs = (0..allocated.min(12).into())
                .map(|register| column(&|lane| value(register, lane)))
                .collect();
            emulator::Stage::Geometry
        }
    };
    // Graphics stages leave the float mode to the driver. RADV flushes single denormals.
    let rsrc1 = if kind == emulator::Stage::Compute {
        stage.rsrc1
    } else {
        stage.rsrc1 & !(0xff << 12) | 0xc0 << 12
    };
    let launch = Launch {
        stage: kind,
        entry: code.entry(stage),
        rsrc1,
        rsrc2,
        lds_bytes: 64 << 10,
        gds_bytes: 256,
        scratch_bytes_per_lane: stage.scratch_size,
    };
    (launch, arguments)
}
