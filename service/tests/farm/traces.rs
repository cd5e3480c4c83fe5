//! Traces, as a collector receives them.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use wavesmith_client::v1::compile_service_client::CompileServiceClient;
use wavesmith_client::{Client, Config};

use crate::farm::{Farm, local_farm, small};
use crate::support::eventually;

/// Takes OTLP over gRPC, and keeps every message's bytes.
async fn collect(listener: TcpListener, received: Arc<Mutex<Vec<u8>>>) {
    loop {
        let (stream, received) = (listener.accept().await.unwrap().0, received.clone());
        let export = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
            let received = received.clone();
            async move {
                assert!(request.uri().path().ends_with("trace.v1.TraceService/Export"));
                let message = request.collect().await.unwrap().to_bytes();
                received.lock().unwrap().extend(message);
                let empty_message = Full::new(Bytes::from_static(&[0; 5]));
                hyper::Response::builder().header("grpc-status", "0").body(empty_message)
            }
        });
        let server = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(server.serve_connection(TokioIo::new(stream), export));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_callers_trace_goes_on_through_the_proxy_and_holds_no_secret() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let collector = format!("http://{}", listener.local_addr().unwrap());
    let received = Arc::new(Mutex::new(Vec::new()));
    tokio::spawn(collect(listener, received.clone()));
    let environment =
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector), ("OTEL_BSP_SCHEDULE_DELAY", "50")];
    let farm = Farm::from_command(local_farm().args(["--nodes", "1"]).envs(environment));

    let token = farm.token("player");
    let client =
        Client::new(Config { token: Some(token.parse().unwrap()), ..farm.config() }).unwrap();
    let mut request = client.request(small(0), None);
    let trace = "sixteen id bytes";
    let parent = format!("00-{}-00f067aa0ba902b7-01", hex::encode(trace));
    request.metadata_mut().insert("traceparent", parent.parse().unwrap());
    CompileServiceClient::new(client.channel()).compile(request).await.unwrap();

    let text = || String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    for part in ["wavesmith", "shared read", "queue and compile", "gfx1030", "shared write"] {
        eventually(part, || text().contains(part));
    }
    // The call, the shader, the read, the compile and the write.
    eventually("five spans in the caller's trace", || text().matches(trace).count() >= 5);
    assert!(!text().contains(token.trim()) && !text().contains("amdgpu_cs"));
}
