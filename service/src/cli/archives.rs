//! Fossilize archives as inputs of `compile` and `warm`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use serde_json::{Value, json};
use wavesmith_core::Error;
use wavesmith_fossilize::{Archive, Id};
use wavesmith_proto::v1::{
    Backend, CompileRequest, Layout, Options, ReplayPipelineRequest, SpirvPipeline,
};

use super::batch::{Done, Item};
use super::inputs::is_archive;
use super::say;
use super::session::Session;

/// By their bits in `VkShaderStageFlagBits`.
const STAGE_NAMES: [&str; 8] = ["vs", "tcs", "tes", "gs", "fs", "cs", "task", "mesh"];

#[derive(Clone)]
pub struct Pipeline {
    archive: Arc<Archive>,
    pub id: Id,
}

/// Replaces each archive by its pipelines. One that cannot be opened stays, as a failure.
pub fn expand(items: Vec<Item>, backend: Backend) -> Vec<Item> {
    let extension = if backend == Backend::Driver { "bin" } else { "elf" };
    let (mut expanded, mut last) = (Vec::new(), None::<(PathBuf, _)>);
    for item in items {
        if !is_archive(&item.file) || item.gpu.is_err() {
            expanded.push(item);
            continue;
        }
        last.take_if(|(file, _)| *file != item.file);
        match &last.get_or_insert_with(|| (item.file.clone(), open(&item.file))).1 {
            Ok(archive) => {
                // A library of state alone has no code, though a driver has to see it.
                let has_code = |&id: &Id| backend == Backend::Driver || has_stages(archive, id);
                expanded.extend(archive.pipelines().filter(has_code).map(|id| {
                    Item {
                        output: item
                            .output
                            .as_ref()
                            .map(|path| path.with_file_name(format!("{}.{extension}", id.hash))),
                        pipeline: Some(Pipeline { archive: archive.clone(), id }),
                        ..item.clone()
                    }
                }))
            }
            Err(error) => expanded.push(Item { gpu: Err(error.clone()), ..item }),
        }
    }
    expanded
}

/// Its own, or its libraries'. A pipeline that cannot be read counts, and fails in its turn.
fn has_stages(archive: &Archive, pipeline: Id) -> bool {
    let has_own =
        |id: Id| id.tag == pipeline.tag && !archive.stages(id).is_ok_and(|all| all.is_empty());
    has_own(pipeline) || archive.closure(pipeline).map_or(true, |all| all.into_iter().any(has_own))
}

fn open(file: &Path) -> Result<Arc<Archive>, Error> {
    let archive = Archive::open(file)?;
    let note = |text| say(format_args!("{}: {text}", file.display()));
    match (archive.is_cut_off(), archive.pipelines().next()) {
        (true, None) => {
            return Err(Error::invalid("the archive is cut off before its first pipeline"));
        }
        (true, Some(_)) => note("the last entry is cut off, and is left out"),
        (false, None) => note("the archive holds no pipeline"),
        (false, Some(_)) => {}
    }
    Ok(Arc::new(archive))
}

impl Pipeline {
    /// Gives the command line's request this pipeline as its source and layout.
    pub fn complete(&self, request: CompileRequest) -> Result<CompileRequest, Error> {
        let given = request.layout.unwrap_or_default();
        if !given.sets.is_empty() {
            return Err(Error::invalid("an archive brings its own layouts"));
        }
        let (pipeline, layout) = SpirvPipeline::split(self.archive.describe(self.id)?);
        let layout = layout.map(|layout| Layout { address32_hi: given.address32_hi, ..layout });
        Ok(CompileRequest { source: pipeline.into_source(), layout, ..request })
    }

    /// Has a driver compile it. `shader` holds the command line's choices, the GPU among them.
    pub async fn replay(
        &self,
        session: &Session,
        shader: CompileRequest,
        driver: String,
        wants_output: bool,
        latency: &mut Duration,
    ) -> Result<Done, Error> {
        let mut options = shader.options.unwrap_or_default();
        let gpu = std::mem::take(&mut options.gpu);
        if shader.layout.is_some() || options != Options::default() {
            return Err(Error::invalid("an archive brings its own layouts and options"));
        }
        let request = ReplayPipelineRequest {
            archive: self.archive.extract(self.id)?.into(),
            gpu,
            driver,
            priority: shader.priority,
            bypass_cache: shader.bypass_cache,
            return_binaries: wants_output,
        };
        let stages: Value = self
            .archive
            .stages(self.id)?
            .iter()
            .map(|stage| json!({"stage": STAGE_NAMES.get(stage.stage.trailing_zeros() as usize)}))
            .collect();
        let started = Instant::now();
        let reply = session.replay(request).await;
        *latency = started.elapsed();
        let reply = reply?;
        let keys = reply.pipelines.iter().map(|pipeline| {
            json!({"global_key": hex::encode(&pipeline.global_key), "pipeline_key": hex::encode(&pipeline.pipeline_key)})
        });
        Ok(Done {
            gpu: reply.gpu.clone(),
            key: reply.key.clone(),
            backend: Backend::Driver,
            origin: reply.origin(),
            compile_us: reply.compile_us,
            details: json!({
                "stages": stages,
                "driver": reply.driver,
                "driver_keys": keys.collect::<Value>(),
                "binary_size": reply.binary_bytes,
            }),
            output: reply.pipelines.first().map(|pipeline| pipeline.encode_to_vec().into()),
        })
    }
}
