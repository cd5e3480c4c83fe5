//! Follows values from loads to their uses, to learn what declarations do not say: which dwords of a plain
//! array are floats (zink declares every buffer so), and which images and samplers compare depths.
//!
//! It is a guess. A wrong one only makes a scene wilder.

use std::collections::{HashMap, HashSet};

use spirv::{Decoration, Op};

use super::module::Module;

/// The numbers `start + step * n`. With a step of 0, a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Series {
    pub step: u32,
    pub start: u32,
}

const ANY: Series = Series { start: 0, step: 1 };

impl Series {
    fn plus(self, other: Series) -> Series {
        let (mut step, mut rest) = (self.step, other.step);
        while rest != 0 {
            (step, rest) = (rest, step % rest);
        }
        Series { start: self.start.wrapping_add(other.start), step }
    }

    fn times(self, factor: u32) -> Series {
        Series { start: self.start.wrapping_mul(factor), step: self.step.wrapping_mul(factor) }
    }

    fn over(self, divisor: u32) -> Series {
        match divisor != 0 && self.step.is_multiple_of(divisor) {
            true => Series { start: self.start / divisor, step: self.step / divisor },
            false => ANY,
        }
    }

    fn constant(start: u32) -> Series {
        Series { start, step: 0 }
    }
}

/// Some bytes of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub variable: u32,
    /// In an array of buffers, if it is known.
    pub element: Option<u32>,
    pub offsets: Series,
}

#[derive(Clone, Default)]
struct Trace {
    series: Option<Series>,
    /// Where each component was loaded from.
    origins: Vec<Option<Origin>>,
    /// Of a pointer into a descriptor's variable: the place, and the type there.
    pointer: Option<(Origin, u32)>,
    /// The variables of an image and its sampler.
    handles: Vec<u32>,
}

#[derive(Default)]
pub struct Usage {
    /// Each with whether it was used as a float.
    pub hints: HashSet<(Origin, bool)>,
    pub compared: HashSet<u32>,
    pub used: HashSet<u32>,
    traces: HashMap<u32, Trace>,
}

fn is_between(op: Op, first: Op, last: Op) -> bool {
    (first as u32..=last as u32).contains(&(op as u32))
}

impl Usage {
    pub fn of(module: &Module) -> Self {
        let mut usage = Self::default();
        let (mut parameters, mut function) = (HashMap::<u32, Vec<u32>>::new(), 0);
        for &(op, words) in &module.instructions {
            match op {
                Op::Function => function = words[1],
                Op::FunctionParameter => parameters.entry(function).or_default().push(words[1]),
                _ => {}
            }
        }
        // A function may come before its caller, and that before its own.
        for _ in 0..if parameters.is_empty() { 1 } else { 3 } {
            for &(op, words) in &module.instructions {
                if op == Op::FunctionCall {
                    for (&to, &from) in
                        parameters.get(&words[2]).into_iter().flatten().zip(&words[3..])
                    {
                        usage.traces.insert(to, usage.trace(from));
                    }
                }
                usage.note_uses(module, op, words);
                if let Some(trace) = usage.follow(module, op, words) {
                    usage.traces.insert(words[usize::from(op != Op::Store)], trace);
                }
            }
        }
        usage
    }

    fn trace(&self, id: u32) -> Trace {
        self.traces.get(&id).cloned().unwrap_or_default()
    }

    fn series(&self, module: &Module, id: u32) -> Series {
        let traced = || self.traces.get(&id)?.series;
        module.constants.get(&id).copied().map(Series::constant).or_else(traced).unwrap_or(ANY)
    }

    fn note_uses(&mut self, module: &Module, op: Op, words: &[u32]) {
        use Op::*;
        let gives_float = || module.scalar(words[0]).0.0 == TypeFloat;
        let (operands, is_float) = match op {
            ExtInst => (&words[4..], gives_float()),
            ConvertFToU | ConvertFToS | FConvert => (&words[2..], true),
            ConvertSToF | ConvertUToF => (&words[2..], false),
            AccessChain | InBoundsAccessChain => (&words[3..], false),
            Switch => (&words[..1], false),
            _ if is_between(op, ImageSampleImplicitLod, ImageSampleProjDrefExplicitLod) => {
                (&words[3..4], true)
            }
            _ if is_between(op, SNegate, Dot) => (&words[2..], gives_float()),
            _ if is_between(op, FOrdEqual, FUnordGreaterThanEqual) => (&words[2..], true),
            _ if is_between(op, IEqual, BitCount) => (&words[2..], false),
            _ => (&words[..0], false),
        };
        let origins = operands.iter().filter_map(|id| self.traces.get(id)).flat_map(|t| &t.origins);
        self.hints.extend(origins.flatten().map(|&origin| (origin, is_float)));
        if compares(op) {
            self.compared.extend(self.trace(words[2]).handles);
        }
        if matches!(op, Load | AccessChain | InBoundsAccessChain | ImageTexelPointer) {
            self.used.extend(self.trace(words[2]).handles);
        }
    }

    fn follow(&self, module: &Module, op: Op, words: &[u32]) -> Option<Trace> {
        use Op::*;
        let series = |at: usize| self.series(module, words[at]);
        let constant = |at: usize| Some(series(at)).filter(|s| s.step == 0).map(|s| s.start);
        let number = |series| Some(Trace { series: Some(series), ..Trace::default() });
        let made_of = |origins| Some(Trace { origins, ..Trace::default() });
        let origins = |at: usize| self.trace(words[at]).origins;
        match op {
            Variable => {
                let origin =
                    Origin { variable: words[1], element: None, offsets: Series::constant(0) };
                let is_shared = matches!(words[2], 0 | 2 | 9 | 12);
                let pointer = Some((origin, module.pointee(words[0])));
                is_shared.then(|| Trace { pointer, handles: vec![words[1]], ..Trace::default() })
            }
            AccessChain | InBoundsAccessChain => {
                let base = self.trace(words[2]);
                let step = |at, &index: &u32| descend(module, at, self.series(module, index));
                Some(Trace { pointer: words[3..].iter().try_fold(base.pointer?, step), ..base })
            }
            Load => {
                let mut trace = self.trace(words[2]);
                if let Some((origin, _)) = trace.pointer.take() {
                    let part = |at| origin.offsets.plus(Series::constant(4 * at));
                    let (scalar, count) = module.scalar(words[0]);
                    let is_plain = matches!(scalar, (TypeInt, [32, _]));
                    let parts = (0..count).map(|at| Origin { offsets: part(at), ..origin });
                    trace.origins = parts.map(|origin| is_plain.then_some(origin)).collect();
                }
                Some(trace)
            }
            Store if self.trace(words[0]).handles.is_empty() => made_of(origins(1)),
            Bitcast | CopyObject | Image => {
                Some(Trace { series: Some(series(2)), ..self.trace(words[2]) })
            }
            SampledImage => {
                let handles = [2, 3].map(|at| self.trace(words[at]).handles).concat();
                Some(Trace { handles, ..Trace::default() })
            }
            Select => made_of([origins(3), origins(4)].into_iter().max_by_key(Vec::len)?),
            CompositeExtract => made_of(vec![*origins(2).get(words[3] as usize)?]),
            CompositeConstruct => {
                let part =
                    |at| Some(origins(at)).filter(|all| !all.is_empty()).unwrap_or(vec![None]);
                made_of((2..words.len()).flat_map(part).collect())
            }
            VectorShuffle => {
                let first = origins(2);
                made_of(words[4..].iter().map(|&at| *first.get(at as usize)?).collect())
            }
            IAdd => number(series(2).plus(series(3))),
            IMul => number(
                constant(3)
                    .map(|c| series(2).times(c))
                    .or(constant(2).map(|c| series(3).times(c)))?,
            ),
            ShiftLeftLogical => number(series(2).times(1 << (constant(3)? % 32))),
            ShiftRightLogical => number(series(2).over(1 << (constant(3)? % 32))),
            UDiv => number(series(2).over(constant(3)?)),
            _ => None,
        }
    }
}

fn compares(op: Op) -> bool {
    op == Op::ImageDrefGather
        || is_between(op, Op::ImageSampleDrefImplicitLod, Op::ImageSampleDrefExplicitLod)
        || is_between(op, Op::ImageSampleProjDrefImplicitLod, Op::ImageSampleProjDrefExplicitLod)
}

/// One index of an access chain.
fn descend(module: &Module, (origin, id): (Origin, u32), index: Series) -> Option<(Origin, u32)> {
    let moved = |by: Series| Origin { offsets: origin.offsets.plus(by), ..origin };
    match module.type_of(id) {
        (Op::TypeStruct, members) => {
            let offset = module.member(id, index.start, Decoration::Offset)?;
            Some((moved(Series::constant(offset)), *members.get(index.start as usize)?))
        }
        (Op::TypeArray | Op::TypeRuntimeArray, &[element, ..]) => {
            let is_block = module.decoration(element, Decoration::Block).is_some();
            match module.decoration(id, Decoration::ArrayStride).filter(|_| !is_block) {
                Some(stride) => Some((moved(index.times(stride)), element)),
                None => Some((
                    Origin { element: (index.step == 0).then_some(index.start), ..origin },
                    element,
                )),
            }
        }
        (Op::TypeVector, &[element, _]) => Some((moved(index.times(4)), element)),
        _ => None,
    }
}
