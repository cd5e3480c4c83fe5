//! The service, tested as its users meet it: real processes, sockets and folders.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod api;
mod backends;
mod cache;
mod client;
mod code_objects;
mod command_line;
mod corpus;
mod durability;
mod inputs;
mod layouts;
mod refusals;
mod spirv;
mod workers;
