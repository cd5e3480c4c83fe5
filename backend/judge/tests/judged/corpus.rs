//! Real pipelines, in made-up worlds.
//!
//! By default a seeded order of the smaller pipelines is judged, each on one GPU, until enough agree.
//! `WAVESMITH_CORPUS_ALL=1` judges every pipeline on every GPU, and `WAVESMITH_CORPUS_ONLY` those whose
//! `archive/hash` contains one of its comma-separated parts.

use std::collections::BTreeMap;
use std::path::Path;

use wavesmith_core::WaveSize;
use wavesmith_core::pipeline::{Pipeline, ShaderStage};
use wavesmith_fossilize::Archive;
use wavesmith_judge::{Loaded, Verdict, judge, pin_derivatives};

use crate::case::{GPUS, LAVAPIPE, compile, keep};

const ENOUGH: usize = 100;
/// Lavapipe takes seconds to compile more.
const QUICK_BYTES: usize = 60_000;

fn pipelines(stage: ShaderStage) -> Vec<(String, Pipeline)> {
    let folder = Path::new(&std::env::var_os("WAVESMITH_CORPUS").unwrap()).join("foz");
    let mut all = Vec::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let (archive, stem) = (Archive::open(&path).unwrap(), path.file_stem().unwrap().display());
        let described = archive
            .pipelines()
            .filter_map(|id| Some((format!("{stem}/{}", id.hash), archive.describe(id).ok()?)));
        all.extend(described.filter(|(_, pipeline)| {
            pipeline.shaders.iter().any(|shader| shader.stage == Some(stage))
        }));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all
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

fn check(stage: ShaderStage) {
    let only = std::env::var("WAVESMITH_CORPUS_ONLY").ok();
    let is_sample = only.is_none() && std::env::var_os("WAVESMITH_CORPUS_ALL").is_none();
    let mut all: Vec<_> = pipelines(stage).into_iter().enumerate().collect();
    all.retain(|(_, (name, _))| {
        only.as_ref().is_none_or(|only| only.split(',').any(|part| name.contains(part)))
    });
    if is_sample {
        fastrand::Rng::with_seed(9).shuffle(&mut all);
        all.sort_by_key(|(_, (_, pipeline))| {
            pipeline.shaders.iter().map(|s| s.code.len()).sum::<usize>() / QUICK_BYTES
        });
    }

    let (mut counts, mut coverages, mut faults) =
        (BTreeMap::<_, usize>::new(), Vec::new(), Vec::new());
    for (index, (name, mut pipeline)) in all {
        pin_derivatives(&mut pipeline);
        let target = |turn: usize| (GPUS[turn % 3], [WaveSize::Wave64, WaveSize::Wave32][turn % 2]);
        let targets: Vec<_> = (index..index + if is_sample { 1 } else { 3 }).map(target).collect();
        for (label, verdict) in verdicts(&name, &pipeline, &targets) {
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
    counts
        .iter()
        .for_each(|((gpu, outcome), count)| println!("{stage:?} {gpu} {outcome}: {count}"));
    let mean = coverages.iter().sum::<f64>() / coverages.len() as f64;
    println!(
        "{stage:?}: where they agree, {:.0}% of the instructions ran on average",
        100.0 * mean
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(only.is_some() || coverages.len() >= ENOUGH, "only {} agree", coverages.len());
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn compute_pipelines_agree_with_lavapipe() {
    check(ShaderStage::Compute);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn graphics_pipelines_agree_with_lavapipe() {
    check(ShaderStage::Vertex);
}
