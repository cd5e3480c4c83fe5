//! Real pipelines, in made-up worlds.
//!
//! By default pipelines are judged in a seeded order, the small ones first, each on one GPU, until enough agree.
//! `WAVESMITH_CORPUS_ALL=1` judges every pipeline on every GPU, and `WAVESMITH_CORPUS_ONLY` those whose
//! `archive/hash` contains one of its comma-separated parts.

use std::collections::BTreeMap;
use std::path::Path;

use wavesmith_core::WaveSize;
use wavesmith_core::pipeline::{Pipeline, ShaderStage};
use wavesmith_fossilize::{Archive, Tag};
use wavesmith_judge::{
    Doubt, Loaded, Verdict, judge, pin_derivatives, pin_hashes, pin_undefined_values,
};

use crate::case::{GPUS, LAVAPIPE, compile, keep};

const ENOUGH: usize = 100;
/// Lavapipe takes seconds to compile more.
const QUICK_BYTES: usize = 60_000;

fn archives() -> BTreeMap<String, Archive> {
    let folder = Path::new(&std::env::var_os("WAVESMITH_CORPUS").unwrap()).join("foz");
    let open = |path: &Path| {
        (path.file_stem().unwrap().display().to_string(), Archive::open(path).unwrap())
    };
    std::fs::read_dir(folder).unwrap().map(|entry| open(&entry.unwrap().path())).collect()
}

/// A refusal is no verdict. Code that cannot be loaded is wrong.
fn verdicts(
    name: &str,
    pipeline: &Pipeline,
    targets: &[(&str, WaveSize)],
) -> Vec<(String, Option<Verdict>)> {
    let (mut settled, mut labels, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
    for &(gpu, wave_size) in targets {
        let label = format!("{gpu} {wave_size:?}");
        match compile(pipeline, gpu, wave_size).map(|code| Loaded::new(pipeline, &code)) {
            Ok(Ok(code)) => {
                keep(&format!("{}-{gpu}", name.replace('/', "-")), pipeline, &code);
                labels.push(label);
                loaded.push(code);
            }
            Ok(Err(fault)) => settled.push((label, Some(Verdict::Differs(fault)))),
            Err(refusal) => settled.push((format!("{label} {refusal}"), None)),
        }
    }
    if !loaded.is_empty() {
        settled.extend(
            labels.into_iter().zip(judge(&LAVAPIPE, pipeline, &loaded).into_iter().map(Some)),
        );
    }
    settled
}

/// What differs only until the shader's undefined values or its hashes are pinned proves nothing.
fn settled_verdicts(
    name: &str,
    mut pipeline: Pipeline,
    targets: &[(&str, WaveSize)],
) -> Vec<(String, Option<Verdict>)> {
    pin_derivatives(&mut pipeline);
    let mut all = verdicts(name, &pipeline, targets);
    for doubt in [Doubt::Uninitialised, Doubt::Hash] {
        if !all.iter().any(|entry| matches!(entry.1, Some(Verdict::Differs(_)))) {
            break;
        }
        if doubt == Doubt::Uninitialised {
            pin_undefined_values(&mut pipeline);
        } else if !pin_hashes(&mut pipeline) {
            break;
        }
        for (label, second) in verdicts(&format!("{name}-{doubt:?}"), &pipeline, targets) {
            if let Some((_, first)) = all.iter_mut().find(|entry| entry.0 == label)
                && let (Some(Verdict::Differs(seen)), Some(Verdict::Agrees { .. })) =
                    (&first, second)
            {
                *first = Some(Verdict::Undecided(doubt, seen.clone()));
            }
        }
    }
    all
}

fn check(kind: Tag) {
    let (archives, only) = (archives(), std::env::var("WAVESMITH_CORPUS_ONLY").ok());
    let is_sample = only.is_none() && std::env::var_os("WAVESMITH_CORPUS_ALL").is_none();
    let mut all = Vec::new();
    for (stem, archive) in &archives {
        all.extend(archive.ids(kind).map(|id| (format!("{stem}/{}", id.hash), archive, id)));
    }
    fastrand::Rng::with_seed(9).shuffle(&mut all);

    let (mut counts, mut coverages, mut faults) =
        (BTreeMap::<_, usize>::new(), Vec::new(), Vec::new());
    let rounds = [true, false]
        .into_iter()
        .flat_map(|is_first| all.iter().enumerate().map(move |entry| (is_first, entry)));
    for (takes_quick, (index, &(ref name, archive, id))) in rounds {
        let is_chosen =
            only.as_ref().is_none_or(|only| only.split(',').any(|part| name.contains(part)));
        // Tessellation and geometry cannot be described.
        let Some(pipeline) = is_chosen.then(|| archive.describe(id).ok()).flatten() else {
            continue;
        };
        let size: usize = pipeline.shaders.iter().map(|shader| shader.code.len()).sum();
        let can_run =
            pipeline.shaders.iter().any(|shader| shader.stage != Some(ShaderStage::Fragment));
        if !can_run || takes_quick != (size <= QUICK_BYTES) {
            continue;
        }
        let target = |turn: usize| (GPUS[turn % 3], [WaveSize::Wave64, WaveSize::Wave32][turn % 2]);
        let targets: Vec<_> = (index..index + if is_sample { 1 } else { 3 }).map(target).collect();
        for (label, verdict) in settled_verdicts(name, pipeline, &targets) {
            println!("{name} {label}: {verdict:?}");
            let outcome = match verdict {
                None => "refused".into(),
                Some(Verdict::Agrees { coverage, .. }) => {
                    coverages.push(coverage);
                    "agrees".into()
                }
                Some(Verdict::Undecided(doubt, _)) => format!("undecided: {doubt:?}"),
                Some(Verdict::Differs(how)) => {
                    faults.push(format!("{name} {label}: {how}"));
                    "differs".into()
                }
            };
            *counts.entry((label[..7].to_owned(), outcome)).or_default() += 1;
        }
        if is_sample && coverages.len() == ENOUGH {
            break;
        }
    }
    counts.iter().for_each(|((gpu, outcome), count)| println!("{kind:?} {gpu} {outcome}: {count}"));
    let mean = coverages.iter().sum::<f64>() / coverages.len() as f64;
    println!("{kind:?}: where they agree, {:.0}% of the instructions ran on average", 100.0 * mean);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(only.is_some() || coverages.len() >= ENOUGH, "only {} agree", coverages.len());
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn compute_pipelines_agree_with_lavapipe() {
    check(Tag::ComputePipeline);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn graphics_pipelines_agree_with_lavapipe() {
    check(Tag::GraphicsPipeline);
}
