//! What belongs to a pipeline: its stages, the objects that it needs and the programs that made it.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;
use wavesmith_core::Error;
use wavesmith_vulkan::vk::StructureType;

use crate::{
    Archive, Hash, Id, MAX_PIPELINE_BYTES, MAX_PIPELINE_OBJECTS, MAX_REFERENCE_DEPTH, Tag, Writer,
};

/// Merged archives name every version of a game. Only the first of a pipeline's are kept.
const MAX_MAKERS: usize = 16;

/// A program as it introduced itself to Vulkan. Drivers choose their workarounds by these names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Application {
    pub name: String,
    pub version: u32,
    pub engine: String,
    pub engine_version: u32,
    pub api_version: u32,
    /// `robustBufferAccess`, and under `pNext` the few other features that the recorder keeps.
    pub features: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// A `VkShaderStageFlagBits`.
    pub stage: u32,
    pub module: Hash,
    pub entry_point: String,
}

impl Stage {
    pub(crate) fn read(state: &Value) -> Result<Self, Error> {
        let missing = |what| Error::invalid(format!("a stage has no {what}"));
        Ok(Self {
            stage: number(&state["stage"]),
            module: Hash::from_json(&state["module"])?.ok_or_else(|| missing("module"))?,
            entry_point: state["name"].as_str().ok_or_else(|| missing("name"))?.to_owned(),
        })
    }
}

/// The structure of type `s_type` in an object's `pNext` list.
pub fn chained(state: &Value, s_type: StructureType) -> Option<&Value> {
    items(&state["pNext"]).iter().find(|link| link["sType"] == s_type.as_raw())
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn stage_states(pipeline: &Value) -> impl Iterator<Item = &Value> {
    pipeline.get("stage").into_iter().chain(items(&pipeline["stages"]))
}

pub(crate) fn number(json: &Value) -> u32 {
    json.as_u64().and_then(|number| number.try_into().ok()).unwrap_or_default()
}

pub(crate) fn past_limit(limit: usize, what: &str) -> Error {
    Error::too_large(format!("the pipeline is past the limit of {limit} {what}"))
}

impl Archive {
    /// A pipeline's own stages, without those of its libraries.
    pub fn stages(&self, pipeline: Id) -> Result<Vec<Stage>, Error> {
        let stages: Result<_, _> = stage_states(&self.state(pipeline)?).map(Stage::read).collect();
        stages.map_err(|error| pipeline.blame(error))
    }

    pub fn application(&self, hash: Hash) -> Result<Application, Error> {
        let (document, _) = self.document(Id { tag: Tag::Application, hash })?;
        let info = &document[Tag::Application.section()];
        let text = |name: &str| info[name].as_str().unwrap_or_default().to_owned();
        Ok(Application {
            name: text("applicationName"),
            version: number(&info["applicationVersion"]),
            engine: text("engineName"),
            engine_version: number(&info["engineVersion"]),
            api_version: number(&info["apiVersion"]),
            features: document["physicalDeviceFeatures"].clone(),
        })
    }

    /// The applications that made a pipeline, or all of the archive's where it does not say.
    pub fn applications_of(&self, pipeline: Id) -> Vec<Hash> {
        let makers = self.makers.get_or_init(|| self.read_links());
        makers.get(&pipeline).cloned().unwrap_or_default()
    }

    fn read_links(&self) -> HashMap<Id, Vec<Hash>> {
        let all: Vec<_> = self.ids(Tag::Application).map(|id| id.hash).take(MAX_MAKERS).collect();
        let mut makers: HashMap<Id, Vec<Hash>> = HashMap::new();
        if all.len() > 1 {
            // A damaged link only widens the choice.
            for (object, maker) in self.ids(Tag::ApplicationLink).filter_map(|id| self.link(id)) {
                let list = makers.entry(object).or_default();
                if list.len() < MAX_MAKERS && !list.contains(&maker) {
                    list.push(maker);
                }
            }
        }
        for pipeline in self.pipelines() {
            makers.entry(pipeline).or_insert_with(|| all.clone());
        }
        makers
    }

    fn link(&self, id: Id) -> Option<(Id, Hash)> {
        let (document, _) = self.document(id).ok()?;
        let link = &document[Tag::ApplicationLink.section()];
        let hash = |name: &str| link[name].as_str()?.parse().ok();
        let tag = Tag::from_number(link["tag"].as_u64()?).filter(|tag| tag.is_pipeline())?;
        let maker = Id { tag: Tag::Application, hash: hash("application")? };
        self.contains(maker).then_some((Id { tag, hash: hash("hash")? }, maker.hash))
    }

    /// Every object that must exist before `object` can, each after its own needs, and `object` last.
    ///
    /// A derivative's base is only a hint to the driver, and is left out.
    pub fn closure(&self, object: Id) -> Result<Vec<Id>, Error> {
        let mut walk = Walk {
            archive: self,
            path: Vec::new(),
            seen: HashSet::new(),
            done: Vec::new(),
            bytes: 0,
        };
        walk.visit(object)?;
        Ok(walk.done)
    }

    /// A small archive of one pipeline, all that it needs and its applications. The same pipeline
    /// gives the same bytes, wherever its entries lay.
    pub fn extract(&self, pipeline: Id) -> Result<Vec<u8>, Error> {
        self.extract_with(pipeline, None)
    }

    /// [`Archive::extract`], with another state for the pipeline if one is given.
    pub fn extract_with(&self, pipeline: Id, state: Option<&Value>) -> Result<Vec<u8>, Error> {
        let applications = self.applications_of(pipeline).into_iter();
        let applications = applications.map(|hash| Id { tag: Tag::Application, hash });
        let mut writer = Writer::new();
        for id in applications.collect::<BTreeSet<_>>().into_iter().chain(self.closure(pipeline)?) {
            match state.filter(|_| id == pipeline) {
                Some(state) => writer.add(id, state),
                None => {
                    self.stored(id).map(|(packing, stored)| writer.append(id, packing, &stored))?
                }
            }
        }
        Ok(writer.finish())
    }
}

struct Walk<'a> {
    archive: &'a Archive,
    path: Vec<Id>,
    seen: HashSet<Id>,
    done: Vec<Id>,
    bytes: usize,
}

impl Walk<'_> {
    fn visit(&mut self, id: Id) -> Result<(), Error> {
        if self.path.contains(&id) {
            return Err(Error::invalid(format!("{id} needs itself")));
        }
        if !self.seen.insert(id) {
            return Ok(());
        }
        self.bytes += self.archive.size(id)?;
        let limits = [
            (self.path.len(), MAX_REFERENCE_DEPTH, "levels of objects"),
            (self.done.len() + self.path.len(), MAX_PIPELINE_OBJECTS, "objects"),
            (self.bytes.saturating_sub(1), MAX_PIPELINE_BYTES, "bytes"),
        ];
        if let Some((_, limit, what)) = limits.iter().find(|(used, limit, _)| used >= limit) {
            return Err(past_limit(*limit, what));
        }
        self.path.push(id);
        for needed in self.needs(id)? {
            self.visit(needed)?;
        }
        self.path.pop();
        self.done.push(id);
        Ok(())
    }

    fn needs(&self, id: Id) -> Result<BTreeSet<Id>, Error> {
        if matches!(id.tag, Tag::Sampler | Tag::ShaderModule | Tag::RenderPass) {
            return Ok(BTreeSet::new());
        }
        let state = self.archive.state(id)?;
        let libraries = chained(&state, StructureType::PIPELINE_LIBRARY_CREATE_INFO_KHR);
        let libraries = libraries.unwrap_or(&state["libraryInfo"]);
        let samplers =
            items(&state["bindings"]).iter().flat_map(|b| items(&b["immutableSamplers"]));
        let references =
            [(Tag::PipelineLayout, &state["layout"]), (Tag::RenderPass, &state["renderPass"])]
                .into_iter()
                .chain(stage_states(&state).map(|stage| (Tag::ShaderModule, &stage["module"])))
                .chain(items(&libraries["libraries"]).iter().map(|library| (id.tag, library)))
                .chain(items(&state["setLayouts"]).iter().map(|set| (Tag::SetLayout, set)))
                .chain(samplers.map(|sampler| (Tag::Sampler, sampler)));
        let mut needs = BTreeSet::new();
        for (tag, json) in references {
            let hash = Hash::from_json(json).map_err(|error| id.blame(error))?;
            needs.extend(hash.map(|hash| Id { tag, hash }));
        }
        Ok(needs)
    }
}
