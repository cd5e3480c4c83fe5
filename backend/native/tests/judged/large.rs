//! Shaders that outgrow a field of an instruction: a branch's distance, or a spill's offset.

use std::fmt::Write;

use wavesmith_checkers::Loaded;
use wavesmith_emulator::{Arguments, BufferDescriptor, Target, World};
use wavesmith_native::{Native, Settings};

const OUTPUT: u64 = 0x2_0000_0000;
const LANES: u32 = 4;
const START: &str = "define amdgpu_cs void @main(ptr addrspace(1) inreg %out, i32 %lane) {
    %own = getelementptr i32, ptr addrspace(1) %out, i32 %lane\n";

fn assert_stores(
    ir: &str,
    target: Target,
    settings: Settings,
    expected: impl Fn(u32) -> u32,
) -> Loaded {
    let code =
        crate::compile(&mut Native::new(settings), &crate::job(&crate::assemble(ir), target));
    let loaded = Loaded::new(&code.unwrap().elf).unwrap();
    let address = [OUTPUT as u32, (OUTPUT >> 32) as u32];
    let user_sgprs = [&BufferDescriptor::scratch(target).0[..2], &address].concat();
    let arguments =
        Arguments { workgroup_size: [LANES as usize, 1, 1], user_sgprs, ..Arguments::default() };
    let mut world = World::default();
    world.memory.map_words(OUTPUT, &[0; LANES as usize]);
    let launch = crate::compute_launch(&loaded, &loaded.stages[0], &arguments);
    wavesmith_emulator::run(&loaded.program().unwrap(), &launch, &arguments, &mut world).unwrap();
    assert_eq!(
        world.memory.words(OUTPUT, LANES as usize),
        Some((0..LANES).map(expected).collect())
    );
    loaded
}

#[test]
fn a_loop_and_its_exit_reach_across_more_than_128_kib() {
    const STEPS: u32 = 7000;
    let mut ir = START.to_owned()
        + "br label %again
        again:
        %trips = phi i32 [0, %0], [%more, %body]
        %v0 = phi i32 [1, %0], [%last, %body]
        %is_done = icmp eq i32 %trips, %lane
        br i1 %is_done, label %done, label %body
        body:\n";
    for step in 0..STEPS {
        let next = step + 1;
        writeln!(
            ir,
            "%x{step} = xor i32 %v{step}, {}\n%v{next} = mul i32 %x{step}, 1001",
            step + 99
        )
        .unwrap();
    }
    ir += &format!(
        "%last = add i32 %v{STEPS}, %lane\n%more = add i32 %trips, 1\nbr label %again
        done:\nstore i32 %v0, ptr addrspace(1) %own\nret void\n}}"
    );
    let trip =
        |start| (0..STEPS).fold(start, |value: u32, step| (value ^ (step + 99)).wrapping_mul(1001));
    let expected = |lane| (0..lane).fold(1, |value, _| trip(value).wrapping_add(lane));
    let loaded =
        assert_stores(&ir, Target::find("gfx1030", 32).unwrap(), Settings::default(), expected);
    assert!(loaded.stages[0].code_size > 128 << 10);
}

#[test]
fn spills_lie_beyond_large_arrays() {
    const VALUES: u32 = 40;
    let mut ir = START.to_owned()
        + "%array = alloca [2040 x i32], addrspace(5)
        %element = getelementptr i32, ptr addrspace(5) %array, i32 %lane
        store i32 %lane, ptr addrspace(5) %element
        %v0 = load i32, ptr addrspace(5) %element\n";
    for index in 0..VALUES {
        writeln!(ir, "%x{index} = xor i32 %v{index}, 5\n%v{} = mul i32 %x{index}, 77", index + 1)
            .unwrap();
    }
    writeln!(ir, "%s{VALUES} = add i32 %v{VALUES}, 0").unwrap();
    for index in (0..VALUES).rev() {
        writeln!(ir, "%s{index} = sub i32 %v{index}, %s{}", index + 1).unwrap();
    }
    ir += "store i32 %s0, ptr addrspace(1) %own\nret void\n}";
    let expected = |lane| {
        let values =
            std::iter::successors(Some(lane), |value: &u32| Some((value ^ 5).wrapping_mul(77)));
        let values: Vec<_> = values.take(VALUES as usize + 1).collect();
        values.into_iter().rev().reduce(|later, value| value.wrapping_sub(later)).unwrap()
    };
    for target in crate::targets() {
        let loaded =
            assert_stores(&ir, target, Settings { max_vgprs: 24, ..Settings::default() }, expected);
        assert!(loaded.stages[0].scratch_size > 8192);
        loaded.check_timing().unwrap();
    }
}
