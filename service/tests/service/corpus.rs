//! Every module that RADV built for the corpus.

use wavesmith_client::v1::{CompileRequest, CompileResponse, Origin};
use wavesmith_corpus::{Corpus, Module};

use crate::code_objects::{gds_accesses, llvm_19};
use crate::inputs::{code, error, instructions};
use crate::support::{Server, request};

fn modules() -> Vec<CompileRequest> {
    let load = |module: &Module| CompileRequest {
        label: module.text.display().to_string(),
        ..request(module.read().unwrap(), &module.gpu)
    };
    Corpus::open(&wavesmith_corpus::folder(), 1).unwrap().modules.iter().map(load).collect()
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs WAVESMITH_CORPUS")]
fn all_modules_compile_and_then_hit_also_after_a_restart() {
    let modules = modules();
    assert_eq!(modules.len(), 933);
    let pass = |server: &Server| -> Vec<CompileResponse> {
        let results =
            server.client().compile_batch(modules.clone()).unwrap().into_iter().zip(&modules);
        results
            .map(|(result, module)| {
                result.unwrap_or_else(|error| panic!("{}: {error}", module.label))
            })
            .collect()
    };
    let mut server = Server::start();
    let first = pass(&server);
    for origin in [Origin::Memory, Origin::Disk] {
        for (again, first) in pass(&server).iter().zip(&first) {
            // A few modules are there twice, and the second comes from memory.
            assert!([origin, Origin::Memory].contains(&again.origin()) && again.code == first.code);
        }
        server = server.restart();
    }

    let (client, mut with_gds) = (server.client(), 0);
    for (index, (module, first)) in modules.iter().zip(first).enumerate().rev() {
        let first = first.code.unwrap();
        // Another order, and workers that have just failed.
        if index % 10 == 0 {
            error(&client, &module.source[..module.source.len() / 2], &first.gpu);
            let again = code(&client, CompileRequest { bypass_cache: true, ..module.clone() });
            assert!(again == first, "{} compiled to other bytes", module.label);
            if first.gpu != "gfx600" {
                let listed = instructions(&first.elf, &first.gpu);
                let count =
                    |lines: &[String]| lines.iter().filter(|line| *line != "s_nop 0").count();
                let counted = first.stages[0].instructions as usize;
                // The assembler pads loops with `s_nop 0`, which is no instruction of the compiler's.
                assert!((count(&listed)..=listed.len()).contains(&counted), "{}", module.label);
            }
        }
        if str::from_utf8(&module.source).unwrap().contains("addrspace(2)") {
            let ours = gds_accesses(&first.elf, &first.gpu);
            assert!(!ours.is_empty());
            assert_eq!(
                ours,
                gds_accesses(&llvm_19(&module.source, &first.gpu), &first.gpu),
                "{}",
                module.label
            );
            with_gds += 1;
        }
    }
    assert_eq!(with_gds, 129);
}
