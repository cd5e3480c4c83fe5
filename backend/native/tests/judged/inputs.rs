//! What the compiler accepts and refuses, and that it does so the same way every time.

use wavesmith_core::{ADDRESS32_HI, Cause, Compiler, Outcome, RelocationTarget};
use wavesmith_emulator::Target;
use wavesmith_native::{Native, Settings};

use crate::generate::Program;
use crate::{assemble, compile, job};

fn target(gpu: &str) -> Target {
    Target::find(gpu, 64).unwrap()
}

pub fn case(name: &str) -> Vec<u8> {
    let path = format!("{}/../../examples/cases/{name}.ll", env!("CARGO_MANIFEST_DIR"));
    assemble(&std::fs::read_to_string(path).unwrap())
}

fn random_module(seed: u64) -> Vec<u8> {
    assemble(&(Program::PRELUDE.to_owned() + &Program::new(seed).to_ir("main")))
}

#[test]
fn the_same_input_gives_the_same_bytes_on_any_thread_and_in_any_order() {
    let cases = ["divergent-image-sampler", "fatptr-atomics", "gds-counter", "const32-global"];
    let modules: Vec<_> = (1..6).map(random_module).chain(cases.map(case)).collect();
    let jobs =
        crate::targets().flat_map(|target| modules.iter().map(move |module| job(module, target)));
    let jobs: Vec<_> = jobs.collect();
    let first: Vec<_> = jobs.iter().map(|job| compile(&mut Native::default(), job)).collect();
    assert!(first.iter().any(Result::is_ok) && first.iter().any(Result::is_err));
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (mut order, mut warm) =
                (jobs.iter().zip(&first).collect::<Vec<_>>(), Native::default());
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
            scope.spawn(move || {
                order
                    .into_iter()
                    .for_each(|(job, first)| assert_eq!(&compile(&mut warm, job), first))
            });
        }
    });
}

#[test]
fn what_it_lacks_is_refused_by_name() {
    let remainder = assemble(
        "define amdgpu_ps float @main(float %a, float %b) {\n%q = frem float %a, %b\nret float %q\n}",
    );
    let two_entries = assemble(
        "define amdgpu_cs void @main(i32 %x) {\n%c = trunc i32 %x to i1\nbr i1 %c, label %a, label %b\n\
         a:\nbr label %b\nb:\nbr label %a\n}",
    );
    for (source, gpu, word) in [
        (remainder, "gfx1030", "frem"),
        (two_entries, "gfx1030", "more than one entry"),
        (case("const32-global"), "gfx1030", "`primes`"),
        (case("gds-counter"), "gfx1201", "no GDS"),
        (case("gds-counter"), "gfx900", "not gfx900"),
    ] {
        let error = compile(&mut Native::default(), &job(&source, target(gpu))).unwrap_err();
        assert!(error.cause == Cause::Unsupported && error.message.contains(word), "{error:?}");
    }
}

#[test]
fn layout_values_are_asked_for_or_left_as_relocations() {
    let (mut native, source) = (Native::default(), case("reloc-descriptor-offset"));
    let (mut job, names) =
        (job(&source, target("gfx1030")), ["doff_0_0_b", "doff_0_1_b"].map(String::from));
    assert_eq!(native.compile(&job).result, Ok(Outcome::Reads(names.to_vec())));

    job.options.relocatable = true;
    let code = compile(&mut native, &job).unwrap();
    assert!(code.relocations.iter().map(|relocation| &relocation.symbol).eq(&names));
    assert!(
        code.relocations.iter().all(|relocation| relocation.target == RelocationTarget::External)
    );

    (job.options.relocatable, job.values) =
        (false, names.clone().into_iter().zip([16, 32]).collect());
    let code = compile(&mut native, &job).unwrap();
    assert!(code.relocations.is_empty() && code.reads == names);

    let source = case("const32-no-high-bits");
    let asked = native.compile(&crate::job(&source, target("gfx1030"))).result;
    assert_eq!(asked, Ok(Outcome::Reads(vec![ADDRESS32_HI.into()])));
}

#[test]
fn work_past_the_budget_is_too_large() {
    let mut native = Native::new(Settings { max_steps: 1000, ..Settings::default() });
    let error = compile(&mut native, &job(&random_module(1), target("gfx1030"))).unwrap_err();
    assert_eq!(error.cause, Cause::TooLarge);
}

#[test]
fn damaged_bitcode_is_never_a_fault_of_the_compiler() {
    let (mut native, mut rng) = (Native::default(), fastrand::Rng::with_seed(1));
    for source in [case("fatptr-atomics"), case("divergent-image-sampler"), case("fatptr-phi-loop")]
    {
        let mut refusals = 0;
        for _ in 0..500 {
            let mut damaged = source.clone();
            damaged[rng.usize(..source.len())] ^= 1 << rng.u8(..8);
            damaged.truncate(rng.usize(..8 * source.len()));
            if let Err(error) = native.compile(&job(&damaged, target("gfx1100"))).result {
                assert_ne!(error.cause, Cause::Internal, "{error}");
                refusals += 1;
            }
        }
        assert!(refusals > 50);
    }
}
