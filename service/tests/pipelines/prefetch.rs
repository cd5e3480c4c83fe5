//! What an application's start fetches ahead.

use wavesmith_client::Client;
use wavesmith_client::v1::{Application, PrefetchPipelinesRequest, StoredPipeline};

use crate::archives::Recording;
use crate::contributions::{ACCEPTING, made_up};
use crate::mesa::{self, Ran, play_through, warm};
use crate::support::Server;

#[test]
fn a_program_prefetches_its_own_pipelines_and_looks_the_others_up() {
    let server = mesa::server("");
    let archive = Recording::game().save(server.folder.path(), "game.foz");
    assert!(warm(&server, &archive, "navi21").succeeded);
    let server = server.restart();
    let traffic = || {
        ["wavesmith_pipeline_transfers_total", "wavesmith_requests_total"]
            .map(|name| server.metric(name, ""))
    };
    let ran = Ran::of(play_through(&server.tcp, &archive, "navi21").args(["--wait", "3s"]));
    ran.assert_counts(5, 0);
    assert!(ran.log.contains("(5 prefetched)"), "{}", ran.log);
    assert_eq!(traffic(), [5.0, 0.0]);

    Ran::of(play_through(&server.tcp, &archive, "navi21").env("WAVESMITH_PREFETCH_MIB", "0"))
        .assert_counts(5, 0);
    assert_eq!(traffic(), [5.0, 5.0]);
    let other = Recording::of("other")
        .compute(1, serde_json::json!({}))
        .save(server.folder.path(), "other.foz");
    Ran::of(&mut play_through(&server.tcp, &other, "navi21")).assert_counts(1, 0);
    assert_eq!(traffic(), [5.0, 6.0]);
}

#[test]
fn a_run_of_misses_ends_the_wait_for_lookups_until_one_hits() {
    let server = mesa::server("");
    let record = |program: &str, numbers: std::ops::Range<u64>| {
        let add = |all: Recording, number| all.compute(number, serde_json::json!({}));
        numbers
            .fold(Recording::of(program), add)
            .save(server.folder.path(), &format!("{program}.foz"))
    };
    assert!(warm(&server, &record("other", 18..26), "navi21").succeeded);
    let archive = record("game", 1..26);
    let ran = Ran::of(play_through(&server.tcp, &archive, "navi21").args(["--pace", "200ms"]));
    let compiled = ran.column("compiled");
    // The farm had the eighteenth, but nobody waited to hear that.
    assert!(compiled.starts_with(&"true ".repeat(18)) && compiled.ends_with("false"), "{compiled}");
    ran.assert_summary(compiled.matches("false").count(), compiled.matches("true").count());

    // Without the application's whole list, any pipeline may be a hit.
    Ran::of(play_through(&server.tcp, &archive, "navi21").env("WAVESMITH_PREFETCH_MIB", "0"))
        .assert_counts(8, 17);
}

async fn pages(server: &Server) -> Vec<Vec<StoredPipeline>> {
    let (client, mut pages) = (Client::new(server.config()).unwrap(), Vec::new());
    let mut request = PrefetchPipelinesRequest { global_key: "gpu".into(), ..Default::default() };
    loop {
        let page = client.prefetch_pipelines(request.clone()).await.unwrap();
        pages.push(page.pipelines);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return pages;
        }
    }
}

#[tokio::test]
async fn two_nodes_lists_merge_and_come_in_bounded_pages() {
    let first = Server::with_config(&format!("[drivers]\n{ACCEPTING}"));
    let nodes = [Server::in_folder(first.folder.clone(), "second"), first];
    let all: Vec<_> = (0..6).map(|key| made_up(key, vec![key as u8; 900 << 10])).collect();
    for (pipeline, node) in all.iter().zip(nodes.iter().cycle()) {
        let client = Client::new(node.config()).unwrap();
        client.contribute_pipeline(pipeline.clone(), Application::default()).await.unwrap();
    }
    // Each writes its list as it stops.
    let [second, first] = nodes;
    drop(first.restart());
    let last = second.restart();
    let pages = pages(&last).await;
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 2]);
    assert!(pages.concat() == all);

    let keys: Vec<_> =
        all.iter().map(|pipeline| pipeline.pipeline_key.clone()).chain(["none".into()]).collect();
    let reply =
        Client::new(last.config()).unwrap().lookup_pipelines(&"gpu".into(), &keys).await.unwrap();
    let found: Vec<_> = reply.answers.into_iter().map(|answer| answer.pipeline).collect();
    assert!(found == all.into_iter().map(Some).chain([None]).collect::<Vec<_>>());
}
