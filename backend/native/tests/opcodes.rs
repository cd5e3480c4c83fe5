//! Derives the opcode table from LLVM's disassembler, by showing it every opcode of every format.
//!
//! The test fails when the committed table differs. `UPDATE_OPCODES=1` rewrites the table instead.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/machine/opcodes.rs");
const GPUS: [&str; 3] = ["gfx1030", "gfx1100", "gfx1201"];

/// How gfx10.3 and gfx12 spell parts of gfx11's names.
const RESPELLINGS: &str = "and_not1:andn2 or_not1:orn2 s_ctz:s_ff1 s_clz_i32_u32:s_flbit_i32_b32 \
    s_cls:s_flbit v_ctz_i32:v_ffbl v_clz_i32:v_ffbh v_cls:v_ffbh dx9_zero:legacy pk_rtz:pkrtz \
    pk_norm:pknorm _inreg: lds_param:ds_param s_add_u32:s_add_co_u32 s_addc:s_add_co_ci \
    s_sub_u32:s_sub_co_u32 s_subb:s_sub_co_ci waitcnt_depctr:wait_alu min_f:min_num_f \
    max_f:max_num_f min3_f:min3_num_f max3_f:max3_num_f med3_f:med3_num_f min_rtn_f:min_num_rtn_f \
    max_rtn_f:max_num_rtn_f ds_load:ds_read ds_store:ds_write ds_load_2addr:ds_read2 \
    ds_store_2addr:ds_write2 storexchg:wrxchg cmpstore:cmpst d16_format:format_d16 \
    load_u8:load_ubyte load_u16:load_ushort store_b8:store_byte store_b16:store_short _b32:_dword \
    _b64:_dwordx2 _b96:_dwordx3 _b128:_dwordx4 _b256:_dwordx8 _b512:_dwordx16 \
    atomic_add:atomic_add_uint atomic_sub:atomic_sub_uint smin:min_int umin:min_uint smax:max_int \
    umax:max_uint atomic_inc:atomic_inc_uint atomic_dec:atomic_dec_uint fmin:min_flt fmax:max_flt";

/// gfx10.3 names an atomic by its operation, such as `buffer_atomic_umin_x2`.
fn old_atomic_name(name: &str) -> Option<String> {
    let (memory, rest) = name.split_once("_atomic_")?;
    let (operation, kind) = rest.split_once('_')?;
    let prefix = match (&kind[..1], operation) {
        ("f", _) => "f",
        ("i", "min" | "max") => "s",
        ("u", "min" | "max") => "u",
        _ => "",
    };
    let suffix = if kind.ends_with("64") { "_x2" } else { "" };
    Some(format!("{memory}_atomic_{prefix}{operation}{suffix}"))
}

/// Instructions with this opcode. Operands are checked too, so some formats need several tries.
fn probes(format: &str, generation: usize, op: u32) -> Vec<Vec<u32>> {
    let below = |limit, words: Vec<Vec<u32>>| if op < limit { words } else { Vec::new() };
    let masks = [1, 3, 15].into_iter();
    match (format, generation) {
        ("Sop1", _) => below(256, vec![vec![0xbe80_0000 | op << 8], vec![0xbe80_00c1 | op << 8]]),
        ("Sop2", _) => below(96, vec![vec![0x8000_0000 | op << 23]]),
        ("Sopc", _) => below(128, vec![vec![0xbf00_0000 | op << 16]]),
        ("Sopk", _) => below(29, vec![vec![0xb07c_0000 | op << 23], vec![0xb07d_0000 | op << 23]]),
        ("Sopp", _) => below(128, vec![vec![0xbf80_0000 | op << 16]]),
        ("Smem", 2) => below(64, vec![vec![0xf400_0000 | op << 13, 0]]),
        ("Smem", _) => below(64, vec![vec![0xf400_0000 | op << 18, 0]]),
        // Some instructions of one source exist in the short form only.
        ("Valu", _) if (0x180..0x200).contains(&op) => vec![vec![0x7e00_0100 | (op - 0x180) << 9]],
        ("Valu", _) => [0, 0x100].map(|source| vec![0xd400_0000 | op << 16, source]).into(),
        ("Vop3p", _) => below(128, vec![vec![0xcc00_4000 | op << 16, 0x1800_0000]]),
        // The forms for halves are in VOP3.
        ("Vintrp", 0) if op >= 0x300 => vec![vec![0xd400_0000 | op << 16, 0x0002_0000]],
        ("Vintrp", 0) => below(3, vec![vec![0xc800_0000 | op << 16]]),
        ("Vinterp", 1..) => below(8, vec![vec![0xcd00_0000 | op << 16, 0x0402_0100]]),
        ("LdsDirect", 1..) => below(2, vec![vec![0xce00_0000 | op << 20]]),
        ("Ds", _) => {
            below(256, [0, 1 << 17].map(|gds| vec![0xd800_0000 | op << 18 | gds, 0]).into())
        }
        ("Buffer", 2) => below(256, vec![vec![0xc400_0000 | op << 14, 1 << 23, 0]]),
        ("Buffer", _) => below(256, vec![vec![0xe000_0000 | op << 18, 0]]),
        ("TypedBuffer", 0) => below(16, vec![vec![0xe808_0000 | (op & 7) << 16, op >> 3 << 21]]),
        ("TypedBuffer", 1) => below(16, vec![vec![0xe808_0000 | op << 15, 0]]),
        ("TypedBuffer", 2) => below(256, vec![vec![0xc400_0000 | op << 14, 1 << 23, 0]]),
        ("Flat", 0) => below(128, vec![vec![0xdc00_8000 | op << 18, 0x7d << 16]]),
        ("Flat", _) => {
            let words = |returns: u32| match generation {
                1 => vec![0xdc02_0000 | op << 18 | returns << 14, 0x7c << 16],
                _ => vec![0xee00_007c | op << 14, returns << 20, 0],
            };
            below(128, vec![words(0), words(1)])
        }
        ("Image" | "Sample", 0) => below(
            256,
            masks
                .map(|mask| vec![0xf000_0000 | (op & 127) << 18 | op >> 7 | mask << 8, 0])
                .collect(),
        ),
        ("Image" | "Sample", 1) => {
            below(256, masks.map(|mask| vec![0xf000_0000 | op << 18 | mask << 8, 0]).collect())
        }
        ("Image" | "Sample", _) => {
            let start = if format == "Image" { 0xd000_0000 } else { 0xe400_0000 };
            below(256, masks.map(|mask| vec![start | op << 14 | mask << 22, 0, 0]).collect())
        }
        _ => Vec::new(),
    }
}

/// The opcode of each mnemonic in one format.
fn sweep(format: &str, generation: usize) -> HashMap<String, u32> {
    const MARKER: u32 = 0xbf80_8000;
    let line = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        format!("[{}]\n", bytes.map(|byte| byte.to_string()).collect::<Vec<_>>().join(","))
    };
    let mut input = String::new();
    for op in 0..1024 {
        for words in probes(format, generation, op) {
            // `s_nop` carries the number, and keeps each answer apart from the next.
            input += &(line(&[MARKER | op]) + &line(&words));
        }
    }
    let mut child = Command::new("llvm-mc-22")
        .args(["--disassemble", "-triple=amdgcn", "-mcpu", GPUS[generation]])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("llvm-mc-22 is installed");
    let mut stdin = child.stdin.take().unwrap();
    let writer = std::thread::spawn(move || stdin.write_all(input.as_bytes()).unwrap());
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    writer.join().unwrap();

    let (mut found, mut op) = (HashMap::new(), None);
    for line in text.lines().map(str::trim) {
        if let Some(number) = line.strip_prefix("s_nop 0x8") {
            op = u32::from_str_radix(number, 16).ok();
        } else if let Some((name, op)) = line.split(' ').next().zip(op.take()) {
            found
                .entry(name.trim_end_matches("_e32").trim_end_matches("_e64").into())
                .or_insert(op);
        }
    }
    found
}

fn look_up(found: &HashMap<String, u32>, name: &str) -> i32 {
    let respellings = RESPELLINGS.split_whitespace().filter_map(|pair| pair.split_once(':'));
    let others = respellings.map(|(new, other)| name.replace(new, other));
    let mut names = [name.to_owned()].into_iter().chain(old_atomic_name(name)).chain(others);
    names.find_map(|name| found.get(&name)).map_or(-1, |&op| op as i32)
}

#[test]
fn the_opcode_table_is_what_the_disassembler_says() {
    let committed = std::fs::read_to_string(TABLE).unwrap();
    let (mut derived, mut found) = (String::new(), None);
    for line in committed.lines() {
        if let Some(format) = line.strip_prefix("    ").and_then(|rest| rest.strip_suffix(" {")) {
            let has_opcodes = !matches!(format, "Export" | "Pseudo");
            found = has_opcodes.then(|| [0, 1, 2].map(|generation| sweep(format, generation)));
        }
        match found.as_ref().zip(line.split_once(" [")) {
            Some((found, (name, _))) => {
                let [a, b, c] = found.each_ref().map(|found| look_up(found, name.trim()));
                derived += &format!("{name} [{a} {b} {c}]\n");
            }
            None => derived += &format!("{line}\n"),
        }
    }
    if std::env::var_os("UPDATE_OPCODES").is_some() {
        return std::fs::write(TABLE, derived).unwrap();
    }
    derived.lines().zip(committed.lines()).for_each(|(derived, line)| assert_eq!(line, derived));
}
