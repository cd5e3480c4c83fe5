//! `wavesmith cache`.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use humantime_serde::re::humantime;
use serde_json::json;
use tonic::transport::Channel;
use wavesmith_client::Client;
use wavesmith_proto::v1::cache_service_client::CacheServiceClient;
use wavesmith_proto::v1::*;
use wavesmith_proto::{Digest, MAX_MESSAGE_BYTES};

use super::{export_file, printable, session};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Whose entries [default: the caller's own; for the service's owner, everyone's]
    #[arg(long, value_name = "NAME", global = true)]
    tenant: Option<String>,
    #[command(flatten)]
    service: session::Args,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count entries and bytes by tier, tenant and compiler build
    Stats {
        /// Also read the shared tier
        #[arg(long)]
        shared: bool,
        /// Print one line of JSON for each row
        #[arg(long)]
        json: bool,
    },
    /// Check every entry and drop the damaged ones; fails if there were any
    Verify {
        /// Also read the shared tier
        #[arg(long)]
        shared: bool,
    },
    /// Drop the entries that meet every condition given, from every tier
    #[group(required = true, multiple = true)]
    Purge {
        /// A key, as `compile --json` prints it; may be given more than once
        #[arg(long, value_name = "KEY")]
        key: Vec<Digest>,
        /// A compiler build, as `cache stats` prints it
        #[arg(long)]
        build: Option<String>,
        /// An age such as 30d or 12h; 0s matches everything
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
    },
    /// Write the disk tier to one file
    Export {
        /// The file to write, or to replace
        file: PathBuf,
        /// Write the shared tier instead
        #[arg(long)]
        shared: bool,
    },
    /// Store the entries of an exported file, whose code is then trusted as if compiled here
    Import {
        /// What `cache export` wrote
        file: PathBuf,
    },
}

pub fn cache_service(client: &Client) -> CacheServiceClient<Channel> {
    CacheServiceClient::new(client.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { action, tenant, service } = args;
    if let Some(folder) = service.cache_dir().filter(|_| !matches!(action, Action::Import { .. })) {
        ensure!(folder.try_exists().unwrap_or(true), "there is no folder {}", folder.display());
    }
    service.open(None, 1)?.with_client(async |client| act(client, action, tenant).await).await
}

async fn act(client: &Client, action: Action, tenant: Option<String>) -> anyhow::Result<ExitCode> {
    let survey = async |shared| {
        let request = client.request(SurveyRequest { tenant: tenant.clone(), shared }, None);
        cache_service(client).survey(request).await.map_err(|status| client.explain(&status))
    };
    let report = match action {
        Action::Stats { shared, json } => {
            describe(&survey(shared).await?.into_inner().holdings, json)
        }
        Action::Verify { shared } => {
            let SurveyResponse { holdings, damaged } = survey(shared).await?.into_inner();
            let stored = holdings.iter().filter(|holding| holding.tier() != Origin::Memory);
            let whole: u64 = stored.map(|holding| holding.entries).sum();
            writeln!(stdout(), "{whole} whole, {damaged} damaged and dropped")?;
            return Ok(if damaged == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Action::Purge { key, build, older_than } => {
            let keys = key.iter().map(|key| key.as_bytes().to_vec().into()).collect();
            let request = PurgeRequest {
                tenant,
                keys,
                build,
                min_age_seconds: older_than.map(|age| age.as_secs()),
            };
            let reply = cache_service(client).purge(client.request(request, None)).await;
            format!(
                "{} dropped, counting each tier\n",
                reply.map_err(|s| client.explain(&s))?.get_ref().dropped
            )
        }
        Action::Export { file, shared } => export(client, &file, ExportRequest { tenant, shared })
            .await
            .with_context(|| file.display().to_string())?,
        Action::Import { file } => {
            import(client, &file, tenant).await.with_context(|| file.display().to_string())?
        }
    };
    stdout().write_all(printable(&report).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn describe(holdings: &[Holding], as_json: bool) -> String {
    let row = |cells: [&str; 6]| {
        let [tier, tenant, entries, size, oldest, build] = cells;
        format!("{tier:<7} {tenant:<12} {entries:>9} {size:>10}  {oldest:<20}  {build}\n")
    };
    let rows = holdings.iter().map(|holding| {
        let Holding { tenant, build, entries, bytes, oldest, .. } = holding;
        let tier = holding.tier().name();
        if as_json {
            let fields = json!({"tier": tier, "tenant": tenant, "build": build, "entries": entries, "bytes": bytes, "oldest": oldest});
            return format!("{fields}\n");
        }
        let made = SystemTime::UNIX_EPOCH + Duration::from_secs((*oldest).min(u32::MAX.into()));
        let (size, made) = (ByteSize(*bytes).to_string(), humantime::format_rfc3339_seconds(made).to_string());
        row([tier, if tenant.is_empty() { "(default)" } else { tenant }, &entries.to_string(), &size, &made, build])
    });
    let heading = (!as_json).then(|| row(["TIER", "TENANT", "ENTRIES", "SIZE", "OLDEST", "BUILD"]));
    heading.into_iter().chain(rows).collect()
}

async fn export(client: &Client, path: &Path, request: ExportRequest) -> anyhow::Result<String> {
    // The rename at the end would replace a device, a pipe or a link, and not write to it.
    let is_special = path.symlink_metadata().is_ok_and(|about| !about.is_file());
    ensure!(!is_special, "an export replaces only a regular file");
    let explain = |status| client.explain(&status);
    let mut records = cache_service(client)
        .export(client.request(request, None))
        .await
        .map_err(explain)?
        .into_inner();
    // An earlier export stays whole until the new one is.
    let file = tempfile::NamedTempFile::new_in(
        std::path::absolute(path)?.parent().context("it is no file")?,
    )?;
    let (mut writer, mut count) = (export_file::Writer::new(BufWriter::new(&file))?, 0);
    while let Some(ExportResponse { record }) = records.message().await.map_err(explain)? {
        writer.write(&record)?;
        count += 1;
    }
    writer.finish()?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(format!("{count} exported\n"))
}

async fn import(client: &Client, path: &Path, tenant: Option<String>) -> anyhow::Result<String> {
    let mut reader = export_file::Reader::new(BufReader::new(File::open(path)?))?;
    let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
    let reading = tokio::task::spawn_blocking(move || {
        while let Some(record) = reader.read()? {
            if sender.blocking_send(ImportRequest { record, tenant: tenant.clone() }).is_err() {
                break;
            }
        }
        anyhow::Ok(())
    });
    let records = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let reply = cache_service(client).import(client.request(records, None)).await;
    let ImportResponse { imported, from_other_builds } =
        reply.map_err(|s| client.explain(&s))?.into_inner();
    reading.await?.with_context(|| format!("stopped after importing {imported}"))?;
    Ok(match from_other_builds {
        0 => format!("{imported} imported\n"),
        others => format!(
            "{imported} imported; {others} are from another compiler build, and will not be served by this one\n"
        ),
    })
}
