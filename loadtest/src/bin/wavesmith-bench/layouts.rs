//! One relocatable shader of the corpus's median size, patched for a thousand layouts.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, ensure};
use wavesmith_client::v1::{
    Binding, CompileRequest, DescriptorKind, DescriptorSet, Layout, Origin,
};
use wavesmith_client::{Client, query_for};
use wavesmith_corpus::Corpus;
use wavesmith_loadtest::{Server, median, micros};

const LAYOUTS: u32 = 1000;
const BINDINGS: u32 = 8;
const BATCH_SIZE: usize = 100;

pub async fn run(corpus: &Corpus) -> anyhow::Result<()> {
    let mut texts = Vec::new();
    for module in &corpus.modules {
        texts.push((module.read()?, module));
    }
    texts.sort_by_key(|(text, _)| text.len());
    let (text, module) = &texts[texts.len() / 2];
    let mut request = CompileRequest::new(reading_layout_values(text)?, &module.gpu);
    request.options.get_or_insert_default().relocatable = true;
    let with_layout = |number| CompileRequest { layout: Some(layout(number)), ..request.clone() };

    let server = Server::start("workers.count = 1")?;
    let client = Client::new(server.config())?;
    let mut compiles = Vec::new();
    for _ in 0..20 {
        compiles.push(
            client
                .compile(CompileRequest { bypass_cache: true, ..with_layout(0) })
                .await?
                .compile_us as f64,
        );
    }
    let (mut misses, mut objects, mut singles) = (0, HashSet::new(), Vec::new());
    let queries: Vec<_> = (0..LAYOUTS).map(|number| query_for(&with_layout(number))).collect();
    for number in 0..LAYOUTS {
        let reply = client.compile(with_layout(number)).await?;
        misses += usize::from(reply.origin() == Origin::Miss);
        objects.insert(reply.code.unwrap_or_default().elf_digest);
    }
    for query in &queries {
        let started = Instant::now();
        client.lookup(std::slice::from_ref(query)).await?.remove(0)?.context("a miss")?;
        singles.push(micros(started.elapsed()));
    }
    ensure!(objects.len() == LAYOUTS as usize, "two layouts got the same code");
    let mut batches = Vec::new();
    for batch in queries.chunks(BATCH_SIZE) {
        let started = Instant::now();
        ensure!(
            client.lookup(batch).await?.iter().all(|found| matches!(found, Ok(Some(_)))),
            "a miss"
        );
        batches.push(micros(started.elapsed()) / BATCH_SIZE as f64);
    }

    let (compile, single, batched) = (median(compiles), median(singles), median(batches));
    ensure!(misses == 1, "{LAYOUTS} layouts took {misses} compiles");
    println!("| {} kB of IR for {} | Time | Times as fast |", text.len() / 1000, module.gpu);
    println!("|---|---|---|");
    for (name, time) in [
        ("The compile", compile),
        ("A patched reply in a call of its own", single),
        ("A patched reply in a batch of 100", batched),
    ] {
        println!("| {name} | {time:.0} µs | {:.0} |", compile / time);
    }
    Ok(())
}

/// Mesa knows its layout when it builds IR, so give the module a store of each binding's offset.
pub fn reading_layout_values(text: &str) -> anyhow::Result<String> {
    let (body, rest) = text.rsplit_once("  ret void").context("the module does not return void")?;
    let read = |n| {
        format!(
            "  %offset.{n} = call i32 @llvm.amdgcn.reloc.constant(metadata !{{!\"doff_0_{n}_b\"}})\n  \
             store volatile i32 %offset.{n}, ptr addrspace(1) null\n"
        )
    };
    Ok(format!("{body}{}  ret void{rest}", (0..BINDINGS).map(read).collect::<String>()))
}

pub fn layout(number: u32) -> Layout {
    let kind = DescriptorKind::StorageBuffer.into();
    let binding =
        |binding| Binding { binding, kind, offset: 16 * (number + binding), ..Binding::default() };
    let set = DescriptorSet { set: 0, bindings: (0..BINDINGS).map(binding).collect() };
    Layout { sets: vec![set], ..Layout::default() }
}
