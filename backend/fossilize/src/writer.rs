//! Writes archives.

use serde_json::{Value, json};

use crate::archive::RENDER_PASSES_2;
use crate::container::{FILE_HEADER, Packing};
use crate::{Application, Hash, Id, Tag, spirv};

/// Builds an archive in memory. The caller chooses the hashes.
pub struct Writer(Vec<u8>);

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    pub fn new() -> Self {
        Self(FILE_HEADER.to_vec())
    }

    /// Adds an object by its create info.
    pub fn add(&mut self, id: Id, state: &Value) {
        self.add_document(id, json!({ id.tag.section(): { id.hash.to_string(): state } }), &[]);
    }

    pub fn add_render_pass2(&mut self, hash: Hash, state: &Value) {
        let document = json!({ RENDER_PASSES_2: { hash.to_string(): state } });
        self.add_document(Id { tag: Tag::RenderPass, hash }, document, &[]);
    }

    pub fn add_spirv(&mut self, hash: Hash, words: &[u32]) {
        let (tag, coded) = (Tag::ShaderModule, spirv::encode(words));
        let state = json!({
            "flags": 0, "codeSize": words.len() * 4, "varintOffset": 0, "varintSize": coded.len(),
        });
        let document = json!({ tag.section(): { hash.to_string(): state } });
        self.add_document(Id { tag, hash }, document, &coded);
    }

    pub fn add_application(&mut self, hash: Hash, application: &Application) {
        let Application { name, version, engine, engine_version, api_version, features } =
            application;
        let info = json!({
            "applicationName": name, "applicationVersion": version, "apiVersion": api_version,
            "engineName": engine, "engineVersion": engine_version,
        });
        let tag = Tag::Application;
        let document = json!({ tag.section(): info, "physicalDeviceFeatures": features });
        self.add_document(Id { tag, hash }, document, &[]);
    }

    /// Adds an entry of any content.
    pub fn add_payload(&mut self, id: Id, payload: &[u8]) {
        let (packing, stored) = Packing::pack(payload);
        self.append(id, packing, &stored);
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }

    fn add_document(&mut self, id: Id, mut document: Value, data: &[u8]) {
        document["version"] = FILE_HEADER[15].into();
        let mut payload = document.to_string().into_bytes();
        if !data.is_empty() {
            payload.push(0);
            payload.extend(data);
        }
        self.add_payload(id, &payload);
    }

    pub(crate) fn append(&mut self, id: Id, packing: Packing, stored: &[u8]) {
        packing.write(id, &mut self.0);
        self.0.extend(stored);
    }
}
