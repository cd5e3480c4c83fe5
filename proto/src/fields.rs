//! Counts a request's fields as its bytes arrive, so that it can be refused before it is decoded.
//!
//! Two bytes on the wire can decode to an empty list item of over a hundred, so a limit on a
//! message's size alone would let one request take gigabytes. The API's descriptors tell nested
//! messages from plain bytes, and so a new call is covered with no change here.
//!
//! Whatever this cannot follow is refused, since the decoder might read it in another way.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorSet};
use wavesmith_core::Error;

/// Room for the largest layout twice.
const MAX_MESSAGES: u64 = 2 * crate::MAX_LAYOUT_ENTRIES as u64;
/// A layout's entries have up to eight each.
const MAX_FIELDS: u64 = 5 * MAX_MESSAGES;
/// gRPC puts a flag and a 32-bit length before each message.
const PREFIX_BYTES: u32 = 5;

static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::of_the_api);

struct Schema {
    /// Each message by its name, and the one that a call takes by its path.
    requests: HashMap<String, usize>,
    /// For each message, the numbers of the fields that hold more than bytes.
    contents: Vec<Vec<(u64, Content)>>,
}

#[derive(Clone, Copy)]
enum Content {
    Message(usize),
    /// A packed list, with up to one number in each byte.
    Numbers,
}

impl Schema {
    fn of_the_api() -> Self {
        let set = FileDescriptorSet::decode(crate::FILE_DESCRIPTOR_SET);
        let files = set.expect("the build wrote the descriptors").file;
        let mut messages: Vec<(String, &DescriptorProto)> = Vec::new();
        for file in &files {
            let named = |m| (format!(".{}.{}", file.package(), DescriptorProto::name(m)), m);
            messages.extend(file.message_type.iter().map(named));
        }
        let mut next = 0;
        while let Some((outer, message)) = messages.get(next).cloned() {
            messages
                .extend(message.nested_type.iter().map(|m| (format!("{outer}.{}", m.name()), m)));
            next += 1;
        }
        let index = |name: &str| {
            messages.iter().position(|(each, _)| each == name).expect("every message is described")
        };
        let content = |field: &FieldDescriptorProto| match field.r#type() {
            Type::Message => Some(Content::Message(index(field.type_name()))),
            Type::Bytes | Type::String => None,
            _ => (field.label() == Label::Repeated).then_some(Content::Numbers),
        };
        let contents = |(_, message): &(_, &DescriptorProto)| {
            message.field.iter().filter_map(|f| Some((f.number() as u64, content(f)?))).collect()
        };
        let mut requests: HashMap<_, _> =
            messages.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        for (file, service) in files.iter().flat_map(|f| f.service.iter().map(move |s| (f, s))) {
            requests.extend(service.method.iter().map(|method| {
                let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
                (path, index(method.input_type()))
            }));
        }
        Self { requests, contents: messages.iter().map(contents).collect() }
    }
}

/// What the next byte is part of.
#[derive(Clone, Copy)]
enum Part {
    Prefix,
    Key,
    Number,
    Length { field: u64 },
    Bytes { end: u64 },
}

/// Follows the body of one call. Each message of a stream has its own count.
pub struct FieldCounter {
    request: usize,
    /// The messages that the next byte is in, the outermost first, and where each ends.
    open: Vec<(usize, u64)>,
    position: u64,
    part: Part,
    /// What has been read of a prefix or a varint, and from how many bytes.
    partial: (u64, u32),
    fields: u64,
    messages: u64,
}

impl FieldCounter {
    /// `None` if the API has no such call.
    pub fn for_call(path: &str) -> Option<Self> {
        let (request, part) = (*SCHEMA.requests.get(path)?, Part::Prefix);
        Some(Self {
            request,
            open: Vec::new(),
            position: 0,
            part,
            partial: (0, 0),
            fields: 0,
            messages: 0,
        })
    }

    /// For a message that travels inside another's bytes. `name` is its full name after a dot.
    pub(crate) fn check(name: &str, message: &[u8]) -> Result<(), Error> {
        let mut counter = Self::for_call(name).expect("every message is described");
        let length = u32::try_from(message.len()).map_err(Error::too_large)?;
        [&[0][..], &length.to_be_bytes(), message]
            .into_iter()
            .try_for_each(|part| counter.read(part))
    }

    pub fn read(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while let Some(&byte) = bytes.first() {
            let length = match self.part {
                Part::Bytes { end } => (end - self.position).min(bytes.len() as u64),
                _ => 1,
            };
            (bytes, self.position) = (&bytes[length as usize..], self.position + length);
            if let Some(part) = self.part_after(byte)? {
                (self.part, self.partial) = (part, (0, 0));
            }
        }
        Ok(())
    }

    /// `None` while the current part goes on.
    fn part_after(&mut self, byte: u8) -> Result<Option<Part>, Error> {
        let (value, count) = &mut self.partial;
        match self.part {
            Part::Prefix => {
                (*value, *count) = ((*value << 8 | u64::from(byte)) & 0xffff_ffff, *count + 1);
                if *count < PREFIX_BYTES {
                    return Ok(None);
                }
                (self.fields, self.messages) = (0, 0);
                self.open.push((self.request, self.position + *value));
                self.next_field()
            }
            Part::Bytes { end } if self.position < end => Ok(None),
            Part::Bytes { .. } => self.next_field(),
            Part::Key | Part::Number | Part::Length { .. } => {
                *value |= u64::from(byte & 0x7f).checked_shl(7 * *count).ok_or_else(malformed)?;
                *count += 1;
                let value = *value;
                if byte < 0x80 { self.part_after_varint(value) } else { Ok(None) }
            }
        }
    }

    fn part_after_varint(&mut self, value: u64) -> Result<Option<Part>, Error> {
        match self.part {
            Part::Key => {
                self.count_fields(1)?;
                match value & 7 {
                    0 => Ok(Some(Part::Number)),
                    1 => self.skip(8),
                    2 => Ok(Some(Part::Length { field: value >> 3 })),
                    5 => self.skip(4),
                    _ => Err(malformed()),
                }
            }
            Part::Length { field } => {
                let contents = self.open.last().map_or(&[][..], |open| &SCHEMA.contents[open.0]);
                match contents.iter().find(|(number, _)| *number == field) {
                    Some(&(_, Content::Message(message))) => {
                        count(&mut self.messages, 1, MAX_MESSAGES, "nested messages")?;
                        self.open.push((message, self.end_after(value)?));
                        self.next_field()
                    }
                    Some((_, Content::Numbers)) => {
                        self.count_fields(value).and_then(|()| self.skip(value))
                    }
                    None => self.skip(value),
                }
            }
            _ => self.next_field(),
        }
    }

    fn count_fields(&mut self, fields: u64) -> Result<(), Error> {
        count(&mut self.fields, fields, MAX_FIELDS, "fields")
    }

    fn skip(&mut self, length: u64) -> Result<Option<Part>, Error> {
        let end = self.end_after(length)?;
        if length == 0 { self.next_field() } else { Ok(Some(Part::Bytes { end })) }
    }

    /// Fails if that is beyond the innermost message.
    fn end_after(&self, length: u64) -> Result<u64, Error> {
        let is_inside = |end: &u64| self.open.last().is_some_and(|open| *end <= open.1);
        self.position.checked_add(length).filter(is_inside).ok_or_else(malformed)
    }

    fn next_field(&mut self) -> Result<Option<Part>, Error> {
        self.end_after(0)?;
        while self.open.pop_if(|(_, end)| *end == self.position).is_some() {}
        Ok(Some(if self.open.is_empty() { Part::Prefix } else { Part::Key }))
    }
}

fn count(total: &mut u64, more: u64, limit: u64, things: &str) -> Result<(), Error> {
    *total = total.saturating_add(more);
    if *total > limit {
        return Err(Error::too_large(format!("the request is past the limit of {limit} {things}")));
    }
    Ok(())
}

fn malformed() -> Error {
    Error::invalid("the message is not protobuf")
}

#[cfg(test)]
mod tests {
    use crate::v1::*;
    use wavesmith_core::Cause;

    use super::*;

    fn framed(message: &impl Message) -> Vec<u8> {
        [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
    }

    /// The fields of the last message.
    fn count(call: &str, body: &[u8], chunk_size: usize) -> Result<u64, Cause> {
        let path = format!("/wavesmith.v1.CompileService/{call}");
        let mut counter = FieldCounter::for_call(&path).unwrap();
        body.chunks(chunk_size).try_for_each(|chunk| counter.read(chunk)).map_err(|e| e.cause)?;
        Ok(counter.fields)
    }

    fn with_bindings(count: usize) -> CompileRequest {
        let binding = Binding {
            binding: 1,
            kind: 1,
            count: 1,
            offset: 4,
            stride: 400,
            sampler_offset: 32,
            partially_bound: true,
        };
        let sets = vec![DescriptorSet { set: 0, bindings: vec![binding; count] }];
        let layout = Layout { sets, values: [("a".into(), 1)].into(), ..Layout::default() };
        CompileRequest {
            source: vec![0x0a; 300].into(),
            layout: Some(layout),
            ..Default::default()
        }
    }

    #[test]
    fn fields_are_counted_at_every_depth_and_for_each_message_however_they_arrive() {
        let message = |bindings| {
            framed(&CompileStreamRequest { id: 0, request: Some(with_bindings(bindings)) })
        };
        let body = [message(9), framed(&()), message(2)].concat();
        for chunk_size in 1..body.len() {
            // The request, its source, layout and set; two bindings; a value and its two parts.
            assert_eq!(count("CompileStream", &body, chunk_size), Ok(4 + 2 * 8 + 3));
        }
    }

    #[test]
    fn the_largest_layout_passes_and_a_flood_of_empty_items_does_not() {
        let largest = framed(&with_bindings(crate::MAX_LAYOUT_ENTRIES));
        assert!(count("Compile", &largest, 1 << 14).is_ok());
        let flood = LookupRequest { queries: vec![Query::default(); MAX_MESSAGES as usize + 1] };
        assert_eq!(count("Lookup", &framed(&flood), 1 << 14), Err(Cause::TooLarge));
        let features = vec![String::new(); MAX_FIELDS as usize];
        let options = Some(Options { features, ..Options::default() });
        let flood = CompileRequest { options, ..CompileRequest::default() };
        assert_eq!(count("Compile", &framed(&flood), 1 << 14), Err(Cause::TooLarge));
    }

    #[test]
    fn what_passes_has_no_more_items_than_were_counted() {
        let (whole, mut random) = (framed(&with_bindings(40)), fastrand::Rng::with_seed(1));
        let mut passed = 0;
        for _ in 0..20_000 {
            let mut body = whole.clone();
            for _ in 0..random.usize(1..4) {
                body[random.usize(PREFIX_BYTES as usize..whole.len())] = random.u8(..);
            }
            let mut counter = FieldCounter::for_call(".wavesmith.v1.CompileRequest").unwrap();
            let decoded = CompileRequest::decode(&body[PREFIX_BYTES as usize..]);
            if let (Ok(()), Ok(request)) = (counter.read(&body), decoded) {
                let sets = request.layout.unwrap_or_default().sets;
                let items: usize = sets.iter().map(|set| 1 + set.bindings.len()).sum();
                assert!(items as u64 <= counter.messages);
                passed += 1;
            }
        }
        assert!(passed > 1000, "{passed}");
    }
}
