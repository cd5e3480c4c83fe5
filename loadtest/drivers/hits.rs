//! Prints the median nanoseconds of a hit through the blocking Rust client. `hits.py` runs it.

use std::io::Read;
use std::time::Instant;

use wavesmith_client::{Config, blocking::Client, v1};

const HITS: usize = 2000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut source = Vec::new();
    std::io::stdin().read_to_end(&mut source)?;
    let options = Some(v1::Options { gpu: "navi21".into(), ..Default::default() });
    let request = v1::CompileRequest { source: source.into(), options, ..Default::default() };
    let client = Client::new(Config::from_env()?)?;
    let mut times = Vec::with_capacity(HITS);
    for _ in 0..HITS {
        let start = Instant::now();
        client.compile(request.clone())?;
        times.push(start.elapsed().as_nanos());
    }
    println!("{}", times.select_nth_unstable(HITS / 2).1);
    Ok(())
}
