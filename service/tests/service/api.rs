//! The gRPC API, through the generated client alone.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_types::StatusExt;
use wavesmith_client::query_for;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_client::v1::*;

use crate::inputs::{endless, with_table};
use crate::support::{Server, eventually, request, shader};

async fn channel(address: &str) -> Channel {
    let uri =
        if address.starts_with("unix:") { address.to_owned() } else { format!("http://{address}") };
    Endpoint::from_shared(uri).unwrap().connect().await.unwrap()
}

async fn connect(server: &Server) -> CompileServiceClient<Channel> {
    CompileServiceClient::new(channel(&server.unix).await)
}

#[tokio::test]
async fn tcp_and_unix_sockets_serve_one_cache_and_report_health() {
    let server = Server::start();
    let mut replies = Vec::new();
    for address in [&server.tcp, &server.unix] {
        let channel = channel(address).await;
        let check = HealthCheckRequest { service: "wavesmith.v1.CompileService".into() };
        let health = HealthClient::new(channel.clone()).check(check).await.unwrap();
        assert_eq!(health.get_ref().status(), ServingStatus::Serving);
        let reply = CompileServiceClient::new(channel).compile(request(shader(1), "navi21")).await;
        replies.push(reply.unwrap().into_inner());
    }
    assert_eq!([replies[0].origin(), replies[1].origin()], [Origin::Miss, Origin::Memory]);
    assert!(replies[0].compile_us > 0 && replies[1].compile_us == 0);
    assert_eq!((&replies[0].key, &replies[0].code), (&replies[1].key, &replies[1].code));
    for (name, label) in [
        ("wavesmith_requests_total", "cache=\"miss\""),
        ("wavesmith_requests_total", "cache=\"memory\""),
        ("wavesmith_compile_seconds_count", "backend=\"llvm\",gpu=\"gfx1030\""),
        ("wavesmith_cache_reads_total", "tier=\"disk\",result=\"miss\""),
        ("wavesmith_queue_wait_seconds_count", "priority=\"interactive\""),
    ] {
        assert_eq!(server.metric(name, label), 1.0, "{name} {label}");
    }
}

#[tokio::test]
async fn a_stream_answers_every_shader_and_survives_a_bad_one() {
    let server = Server::start();
    let source = |id| if id == 7 { "junk".to_owned() } else { shader(id as usize) };
    let requests = (0..200)
        .map(move |id| CompileStreamRequest { id, request: Some(request(source(id), "gfx900")) });
    let replies =
        connect(&server).await.compile_stream(stream::iter(requests)).await.unwrap().into_inner();
    let mut replies: Vec<_> = replies.map(Result::unwrap).collect().await;
    replies.sort_by_key(|reply| reply.id);
    assert_eq!(replies.len(), 200);
    for (id, reply) in (0..).zip(replies) {
        match reply.outcome.unwrap() {
            compile_stream_response::Outcome::Response(response) => {
                assert_eq!(
                    response.shader_digest,
                    query_for(&request(shader(id), "gfx900")).shader_digest
                );
            }
            compile_stream_response::Outcome::Error(error) => {
                assert_eq!((id, error.cause(), error.line), (7, Cause::Invalid, 1));
            }
        }
    }
}

#[tokio::test]
async fn a_lookup_compiles_nothing_and_bounds_its_reply() {
    let server = Server::start();
    let mut service = connect(&server).await;
    let (large, absent) = (request(with_table(900_000), "gfx1030"), request(shader(0), "gfx1030"));
    service.compile(large.clone()).await.unwrap();
    let queries = [vec![query_for(&absent), Query::default()], vec![query_for(&large); 9]].concat();
    let answers = service.lookup(LookupRequest { queries }).await.unwrap().into_inner().answers;
    use answer::Outcome::{Error, Response};
    let outcomes: Vec<_> = answers.into_iter().map(|answer| answer.outcome).collect();
    assert!(matches!(outcomes[..], [None, Some(Error(_)), Some(Response(_)), Some(Response(_))]));
    assert_eq!(server.compiles(), 1.0);
}

#[tokio::test]
async fn status_codes_and_details_tell_failures_apart() {
    let server = Server::with_config("limits = { source_size = '1 KiB', batch_size = 2 }");
    let mut service = connect(&server).await;
    let lacking = "define amdgpu_kernel void @k(ptr %p) {\n store i8 0, ptr %p\n ret void\n}";
    for (source, code, reason) in [
        ("\n  junk".to_owned(), Code::InvalidArgument, "INVALID"),
        (lacking.to_owned(), Code::Unimplemented, "UNSUPPORTED"),
        (" ".repeat(1025), Code::ResourceExhausted, "TOO_LARGE"),
    ] {
        let status = service.compile(request(source, "gfx600")).await.unwrap_err();
        let info = status.get_details_error_info().unwrap();
        assert_eq!((status.code(), &*info.reason), (code, reason));
        if code == Code::InvalidArgument {
            assert_eq!([&info.metadata["line"], &info.metadata["column"]], ["2", "3"]);
        }
    }
    let status =
        service.lookup(LookupRequest { queries: vec![Query::default(); 3] }).await.unwrap_err();
    assert!(status.message().contains("the limit is 2"), "{status}");
    assert_eq!(server.metric("wavesmith_errors_total", "too_large"), 1.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deadline_ends_the_wait_and_a_full_queue_says_when_to_retry() {
    let server = Server::with_config("workers.count = 1\nlimits.queue_length = 1");
    let mut service = connect(&server).await;
    let mut hurried = Request::new(request(endless(), "gfx1030"));
    hurried.set_timeout(Duration::from_millis(300));
    let code = service.compile(hurried).await.unwrap_err().code();
    // tonic's own client calls its side of the same deadline "cancelled".
    assert!(matches!(code, Code::DeadlineExceeded | Code::Cancelled), "{code}");
    eventually("the worker to be busy", || server.metric("wavesmith_workers_busy", "") == 1.0);

    let mut waiting = service.clone();
    tokio::spawn(async move { waiting.compile(request(shader(1), "gfx1030")).await });
    eventually("a queued compile", || server.metric("wavesmith_queue_depth", "interactive") == 1.0);
    let status = service.compile(request(shader(2), "gfx1030")).await.unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.get_details_retry_info().unwrap().retry_delay.is_some());
}

#[tokio::test]
async fn another_api_version_works_or_is_told_both_versions() {
    let server = Server::start();
    let newer = |message| {
        let mut request = Request::new(message);
        request.metadata_mut().insert("wavesmith-api", "1.99".parse().unwrap());
        request
    };
    let (mut service, plain) = (connect(&server).await, request(shader(0), "gfx1030"));
    service.compile(newer(plain.clone())).await.unwrap();

    // An option that the server does not know shows only in the digest.
    let unknown_option = CompileRequest { shader_digest: vec![7; 32].into(), ..plain.clone() };
    let unknown_backend = CompileRequest { backend: 99, ..plain.clone() };
    let mut statuses = Vec::new();
    for message in [unknown_option, unknown_backend] {
        statuses.push(service.compile(newer(message)).await.unwrap_err());
    }
    let origin = "http://localhost/wavesmith.v2".parse().unwrap();
    let mut other_service = CompileServiceClient::with_origin(channel(&server.unix).await, origin);
    statuses.push(other_service.compile(newer(plain)).await.unwrap_err());
    for status in statuses {
        let both = format!("client API 1.99, server API {}", wavesmith_proto::API_VERSION);
        assert!(
            status.code() == Code::Unimplemented && status.message().contains(&both),
            "{status}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_past_the_limit_is_told_so() {
    let server = Server::with_config("limits.connections = 1");
    let mut first = connect(&server).await;
    first.get_capabilities(GetCapabilitiesRequest {}).await.unwrap();
    let status =
        connect(&server).await.get_capabilities(GetCapabilitiesRequest {}).await.unwrap_err();
    assert!(status.message().contains("limit of 1 connections"), "{status}");
    first.get_capabilities(GetCapabilitiesRequest {}).await.unwrap();
}
