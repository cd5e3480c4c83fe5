//! Each file in `files/` is a compute shader in the IR's text form. The interpreter and the compiled
//! code must both give what its `; expect` line says.
//!
//! Eight lanes run. `Input #2` and `#3` are the address of the output, and `#4` is the lane's number.

use wavesmith_checkers::Loaded;
use wavesmith_core::{Cause, WaveSize};
use wavesmith_emulator::{Arguments, BufferDescriptor, World};
use wavesmith_native::Settings;
use wavesmith_native::ir_text::{IrText, Memory, Wave};

const OUTPUT: u64 = 0x2_0000_1000;
const LANES: usize = 8;
const HEADER: &str = "Shader {arguments=Sgpr.0,Sgpr.1,Sgpr.2,Sgpr.3,Vgpr.0}\n";

fn judge(name: &str, text: &str) {
    let expected = text.lines().find_map(|line| line.strip_prefix("; expect ")).unwrap();
    let expected: Vec<_> =
        expected.split(' ').map(|word| word.parse::<i32>().unwrap() as u32).collect();
    let parse = || {
        IrText::parse(&(HEADER.to_owned() + text)).unwrap_or_else(|error| panic!("{name}: {error}"))
    };
    let (zeros, address) = (vec![0; expected.len()], [OUTPUT as u32, (OUTPUT >> 32) as u32]);

    let reprinted = IrText::parse(&parse().to_string()).unwrap();
    for program in [parse(), reprinted] {
        let mut memory = Memory::default();
        memory.map_words(OUTPUT, &zeros);
        let vgprs = vec![(0..LANES as u32).collect()];
        let wave = Wave { lanes: LANES, sgprs: [[0; 2], address].concat(), vgprs };
        program.interpret(&wave, &mut memory).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(memory.words(OUTPUT).unwrap(), expected, "{name}, interpreted");
    }
    for target in crate::targets() {
        let wave_size = if target.wave_size == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let code = parse().compile(target.gpu.parse().unwrap(), wave_size, &Settings::default());
        let loaded = Loaded::new(&code.unwrap().elf).unwrap();
        loaded.check_timing().unwrap();
        let user_sgprs = [&BufferDescriptor::scratch(target).0[..2], &address].concat();
        let arguments =
            Arguments { workgroup_size: [LANES, 1, 1], user_sgprs, ..Arguments::default() };
        let mut world = World::default();
        world.memory.map_words(OUTPUT, &zeros);
        let launch = crate::compute_launch(&loaded, &loaded.stages[0], &arguments);
        wavesmith_emulator::run(&loaded.program().unwrap(), &launch, &arguments, &mut world)
            .unwrap();
        assert_eq!(world.memory.words(OUTPUT, zeros.len()).unwrap(), expected, "{name}, {target}");
    }
}

#[test]
fn every_file_gives_what_it_expects() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/judged/files");
    let paths: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        judge(&path.display().to_string(), &std::fs::read_to_string(path).unwrap());
    }
}

#[test]
fn faulty_text_is_invalid_and_says_why() {
    for (body, words) in [
        ("%a = Frobnicate 1", "line 2: `Frobnicate`"),
        ("%a = IAdd %b, 1", "`%b` is not defined"),
        ("%a = IAdd true, 1", "wrong type"),
        ("%a = Input #9", "no argument 9"),
        ("%a = Load undef, undef, 0, 0 {space=Moon}", "`space=Moon`"),
        ("Jump @elsewhere", "`@elsewhere`"),
        ("Block @inner", "wrong nesting"),
    ] {
        let text = format!("Block @all\n{body}\nJump @all\nEnd @all");
        let error = IrText::parse(&text).err().unwrap();
        assert!(error.cause == Cause::Invalid && error.message.contains(words), "{error}");
    }
}

#[test]
fn the_interpreter_names_what_it_lacks_and_stops_a_hang() {
    let run = |body: &str| {
        let program = IrText::parse(&format!("Block @all\n{body}\nEnd @all")).unwrap();
        program
            .interpret(&Wave { lanes: 1, ..Wave::default() }, &mut Memory::default())
            .unwrap_err()
    };
    assert!(run("%a = ParamLoad 0\nJump @all").contains("ParamLoad"));
    assert!(run("Loop @again\nJump @again\nEnd @again").contains("still running"));
}
