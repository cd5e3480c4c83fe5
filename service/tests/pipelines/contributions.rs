//! Binaries that clients send.

use wavesmith_client::v1::{Application, PipelineBinary, StoredPipeline};
use wavesmith_client::{Cause, Client};

use crate::archives::Recording;
use crate::mesa::{self, Ran, play_through};
use crate::support::Server;

pub const ACCEPTING: &str = "accept_contributions = true\n";

pub fn made_up(key: u32, data: impl Into<bytes::Bytes>) -> StoredPipeline {
    let binaries = vec![PipelineBinary { key: "k".into(), data: data.into() }];
    StoredPipeline::new("gpu".into(), key.to_be_bytes().to_vec().into(), binaries)
}

fn client(address: &str, token: Option<&str>) -> Client {
    let mut config = wavesmith_client::Config::new(address.parse().unwrap());
    config.token = token.map(|token| token.parse().unwrap());
    Client::new(config).unwrap()
}

#[test]
fn the_layer_uploads_only_when_the_operator_and_the_user_both_say_so() {
    let (closed, open) = (mesa::server(""), mesa::server(ACCEPTING));
    let archive = Recording::game().save(open.folder.path(), "game.foz");
    let play = |address: &str, switch| {
        Ran::of(play_through(address, &archive, "navi21").env("WAVESMITH_CONTRIBUTE", switch))
    };
    let contributed =
        |server: &Server| server.metric("wavesmith_pipeline_transfers_total", "contributed");
    // A caller on the network has no right to upload unless the configuration gives it.
    for (address, switch) in [(&closed.unix, "1"), (&open.unix, ""), (&open.tcp, "1")] {
        play(address, switch).assert_counts(0, 5);
    }
    assert_eq!([contributed(&closed), contributed(&open)], [0.0, 0.0]);

    play(&open.unix, "1").assert_counts(0, 5);
    assert_eq!(contributed(&open), 5.0);
    play(&open.tcp, "").assert_counts(5, 0);
}

#[tokio::test]
async fn a_contribution_is_checked_stays_in_its_tenant_and_replaces_nothing() {
    let tokens = tempfile::tempdir().unwrap();
    let [writer, reader, stranger] =
        ["writer", "reader", "stranger"].map(|name| format!("{name:-<16}"));
    let mut config = format!("[drivers]\n{ACCEPTING}");
    for (token, tenant, rights) in
        [(&writer, "a", "'upload'"), (&reader, "a", "'lookup'"), (&stranger, "b", "'lookup'")]
    {
        let file = tokens.path().join(token);
        std::fs::write(&file, token).unwrap();
        config += &format!(
            "[[clients]]\ntoken_file = {file:?}\ntenant = '{tenant}'\nrights = [{rights}]\n"
        );
    }
    let (server, closed) = (Server::with_config(&config), Server::start());
    let [writer, reader, stranger] =
        [writer, reader, stranger].map(|token| client(&server.tcp, Some(&token)));
    let send = async |client: &Client, pipeline| {
        client
            .contribute_pipeline(pipeline, Application::default())
            .await
            .map_err(|error| error.cause)
    };
    let first = made_up(1, "first");
    assert_eq!(send(&client(&closed.unix, None), first.clone()).await, Err(Cause::Denied));
    assert_eq!(send(&reader, first.clone()).await, Err(Cause::Denied));
    let mislabelled = StoredPipeline { global_key: "other".into(), ..first.clone() };
    assert_eq!(send(&writer, mislabelled).await, Err(Cause::Invalid));
    assert_eq!(send(&writer, first.clone()).await, Ok(true));
    assert_eq!(send(&writer, made_up(1, "second")).await, Ok(false));

    let find = async |client: &Client| {
        let reply = client
            .lookup_pipelines(&first.global_key, std::slice::from_ref(&first.pipeline_key))
            .await;
        reply.map(|mut reply| reply.answers.remove(0).pipeline).map_err(|error| error.cause)
    };
    assert_eq!(find(&reader).await, Ok(Some(first.clone())));
    assert_eq!(find(&stranger).await, Ok(None));
    assert_eq!(find(&writer).await, Err(Cause::Denied));
}
