//! The layer's rules, over a pretend driver that notes what it is asked and checks Vulkan's rules.
//!
//! A pipeline's number is its layout's handle, its key and its own handle.
#![allow(clippy::undocumented_unsafe_blocks, reason = "every pointer is to a test's own local")]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;

use vk::StructureType as Type;
use wavesmith_client::v1::PipelineBinary;
use wavesmith_vulkan::{chain, slice};

use super::*;

/// The driver runs out of memory on this pipeline, and rejects this one's binaries.
const BROKEN: u8 = 66;
const REJECTED: u8 = 77;
const CACHE: u64 = 0xcac4e;
const REQUIRED: vk::Result = vk::Result::PIPELINE_COMPILE_REQUIRED;
const NO_MEMORY: vk::Result = vk::Result::ERROR_OUT_OF_HOST_MEMORY;

thread_local! {
    static LOG: RefCell<Vec<String>> = RefCell::default();
    static LIVE_BINARIES: RefCell<i32> = RefCell::default();
}

fn note(event: String) {
    LOG.with_borrow_mut(|log| log.push(event));
}

type Allocator = *const vk::AllocationCallbacks;

unsafe extern "system" fn create_compute(
    _: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    _: Allocator,
    out: *mut vk::Pipeline,
) -> vk::Result {
    unsafe {
        let [info] = slice(infos, count) else { return vk::Result::ERROR_UNKNOWN };
        let (number, flags) = (info.layout.as_raw(), CreateInfo::Compute(*info).flags());
        let mut types: Vec<_> = chain::links(info.next).map(|link| link.0).collect();
        types.sort();
        let binaries =
            chain::find::<vk::PipelineBinaryInfoKHR>(info.next, Type::PIPELINE_BINARY_INFO_KHR);
        let has_binaries = binaries.is_some_and(|binaries| binaries.binary_count > 0);
        let captures = flags.contains(Flags::CAPTURE_DATA_KHR);
        let must_not_compile = flags.contains(Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
        let is_valid = types.is_sorted_by(|a, b| a < b)
            && (cache.is_null() || !(has_binaries || captures))
            && !(has_binaries && must_not_compile)
            && (!flags.contains(Flags::DERIVATIVE)
                || info.base_pipeline_index == -1 && !info.base_pipeline_handle.is_null());
        let remarks = [
            (!is_valid, " INVALID".to_owned()),
            (has_binaries, " from binaries".to_owned()),
            (captures, " captured".to_owned()),
            (!cache.is_null(), " cached".to_owned()),
            (types.contains(&Type::PIPELINE_ROBUSTNESS_CREATE_INFO), " robust".to_owned()),
            (
                flags.contains(Flags::DERIVATIVE),
                format!(" on {}", info.base_pipeline_handle.as_raw()),
            ),
        ];
        note(remarks.into_iter().filter(|r| r.0).fold(number.to_string(), |all, r| all + &r.1));
        match number as u8 {
            BROKEN => NO_MEMORY,
            REJECTED if has_binaries => vk::Result::ERROR_UNKNOWN,
            _ if must_not_compile => REQUIRED,
            _ => {
                *out = vk::Pipeline::from_raw(number);
                vk::Result::SUCCESS
            }
        }
    }
}

unsafe extern "system" fn get_key(
    _: vk::Device,
    info: *const vk::PipelineCreateInfoKHR,
    key: *mut vk::PipelineBinaryKeyKHR,
) -> vk::Result {
    unsafe {
        let number = (*(*info).next.cast::<vk::ComputePipelineCreateInfo>()).layout.as_raw();
        ((*key).key_size, (*key).key.0[0]) = (1, number as u8);
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn create_binaries(
    _: vk::Device,
    _: *const c_void,
    _: Allocator,
    out: *mut vk::PipelineBinaryHandlesInfoKHR,
) -> vk::Result {
    unsafe {
        (*out).pipeline_binary_count = 1;
        if let Some(handle) = (*out).pipeline_binaries.as_mut() {
            *handle = Handle::from_raw(1);
            LIVE_BINARIES.with_borrow_mut(|live| *live += 1);
        }
    }
    vk::Result::SUCCESS
}

extern "system" fn destroy_binary(_: vk::Device, _: vk::PipelineBinaryKHR, _: Allocator) {
    LIVE_BINARIES.with_borrow_mut(|live| *live -= 1);
}

unsafe extern "system" fn get_data(
    _: vk::Device,
    _: *const c_void,
    key: *mut vk::PipelineBinaryKeyKHR,
    size: *mut usize,
    data: *mut u8,
) -> vk::Result {
    unsafe {
        ((*key).key_size, *size) = (1, 1);
        data.as_mut().into_iter().for_each(|data| *data = 42);
    }
    vk::Result::SUCCESS
}

extern "system" fn release(_: vk::Device, _: *const c_void, _: Allocator) -> vk::Result {
    note("released".into());
    vk::Result::SUCCESS
}

unsafe extern "system" fn look_up(_: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    unsafe {
        std::mem::transmute(match CStr::from_ptr(name).to_bytes() {
            b"vkGetPipelineKeyKHR" => get_key as *const (),
            b"vkCreatePipelineBinariesKHR" => create_binaries as _,
            b"vkDestroyPipelineBinaryKHR" => destroy_binary as _,
            b"vkGetPipelineBinaryDataKHR" => get_data as _,
            b"vkReleaseCapturedPipelineDataKHR" => release as _,
            _ => create_compute as _,
        })
    }
}

/// Holds binaries for the odd numbers.
#[derive(Default)]
struct Odd {
    is_away: bool,
    wants_contributions: bool,
    /// Served, and left to the driver.
    counts: RefCell<[u32; 2]>,
}

impl Source for Odd {
    fn check_available(&self) -> Result<(), Error> {
        if self.is_away { Err(Error::unavailable("away")) } else { Ok(()) }
    }

    fn find(&self, keys: &[Key]) -> Vec<Found> {
        let binaries = vec![PipelineBinary { key: "k".into(), data: "code".into() }];
        let hit = (Arc::new(StoredPipeline { binaries, ..Default::default() }), Place::Prefetched);
        let find = |key: &Key| (key.as_bytes()[0] % 2 == 1).then(|| hit.clone());
        keys.iter().map(|key| find(key).ok_or(Error::unavailable("miss"))).collect()
    }

    fn wants_contributions(&self) -> bool {
        self.wants_contributions
    }

    fn contribute(&self, key: Key, binaries: Vec<Binary>) {
        note(format!("sent {:?} {:?}", key.as_bytes(), binaries[0].data));
    }

    fn count(&self, outcome: Result<Place, &Error>) {
        self.counts.borrow_mut()[usize::from(outcome.is_err())] += 1;
    }
}

fn creator(source: Odd) -> Creator<Odd> {
    let (device, program_has_binaries) = (Handle::null(), false);
    let (pipelines, binaries) =
        unsafe { Pipelines::load(device, look_up).zip(Binaries::load(device, look_up)) }.unwrap();
    Creator { pipelines, binaries, source, program_has_binaries, is_above_validation: false }
}

fn pipeline(number: u8, flags: Flags) -> vk::ComputePipelineCreateInfo {
    vk::ComputePipelineCreateInfo {
        layout: Handle::from_raw(number.into()),
        flags: vk::PipelineCreateFlags::from_bits(flags.bits() as u32).unwrap(),
        base_pipeline_index: -1,
        ..Default::default()
    }
}

fn plain(number: u8) -> vk::ComputePipelineCreateInfo {
    pipeline(number, Flags::empty())
}

fn chained<T>(number: u8, first: &T) -> vk::ComputePipelineCreateInfo {
    vk::ComputePipelineCreateInfo { next: std::ptr::from_ref(first).cast(), ..plain(number) }
}

/// The result, the handles, and what the driver and the source saw.
fn run(
    creator: &Creator<Odd>,
    batch: &[vk::ComputePipelineCreateInfo],
) -> (vk::Result, Vec<u64>, String) {
    let batch: Vec<_> = batch.iter().copied().map(CreateInfo::Compute).collect();
    let mut out = vec![vk::Pipeline::from_raw(999); batch.len()];
    let untouched = || {
        note("untouched".into());
        vk::Result::SUCCESS
    };
    let result = unsafe {
        creator.create(&batch, Handle::from_raw(CACHE), null(), out.as_mut_ptr(), untouched)
    };
    assert_eq!(LIVE_BINARIES.take(), 0);
    (result, out.into_iter().map(Handle::as_raw).collect(), LOG.take().join(", "))
}

fn log_of(batch: &[vk::ComputePipelineCreateInfo]) -> String {
    run(&creator(Odd::default()), batch).2
}

#[test]
fn a_batch_of_misses_reaches_the_driver_as_it_came() {
    let creator = creator(Odd::default());
    assert_eq!(run(&creator, &[plain(2), plain(4)]).2, "untouched");
    assert_eq!(creator.source.counts.take(), [0, 2]);
}

#[test]
fn while_the_service_is_away_every_batch_reaches_the_driver_as_it_came() {
    let creator = creator(Odd { is_away: true, ..Odd::default() });
    assert_eq!(run(&creator, &[plain(1)]).2, "untouched");
    assert_eq!(creator.source.counts.take(), [0, 1]);
}

#[test]
fn only_misses_and_rejected_binaries_get_the_cache_and_a_compile() {
    let creator = creator(Odd::default());
    let log = "1 from binaries, 2 cached, 77 from binaries, 77 cached";
    let outcome = run(&creator, &[plain(1), plain(2), plain(REJECTED)]);
    assert_eq!(outcome, (vk::Result::SUCCESS, vec![1, 2, 77], log.into()));
    assert_eq!(creator.source.counts.take(), [1, 2]);
}

#[test]
fn a_failure_leaves_a_null_and_stops_the_batch_only_when_asked() {
    let creator = creator(Odd::default());
    let picky = |number| pipeline(number, Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
    let outcome = |batch: &[_]| {
        let (result, handles, log) = run(&creator, batch);
        assert!(!log.contains("INVALID"), "{log}");
        (result, handles)
    };
    assert_eq!(outcome(&[picky(2), picky(1), picky(REJECTED)]), (REQUIRED, vec![0, 1, 0]));
    assert_eq!(
        outcome(&[picky(2), plain(BROKEN), picky(4), plain(1)]),
        (NO_MEMORY, vec![0, 0, 0, 1])
    );
    let hasty = |number| pipeline(number, Flags::EARLY_RETURN_ON_FAILURE);
    assert_eq!(outcome(&[hasty(1), hasty(BROKEN), plain(3)]), (NO_MEMORY, vec![1, 0, 0]));
}

#[test]
fn a_base_index_becomes_a_handle_or_nothing() {
    let on = |number, base_pipeline_index| vk::ComputePipelineCreateInfo {
        base_pipeline_index,
        ..pipeline(number, Flags::DERIVATIVE)
    };
    assert_eq!(
        log_of(&[plain(1), plain(BROKEN), on(2, 0), on(4, 1)]),
        "1 from binaries, 66 cached, 2 cached on 1, 4 cached"
    );
}

#[test]
fn a_programs_own_binaries_outlast_the_failure_of_an_earlier_pipeline() {
    let own = vk::PipelineBinaryInfoKHR { binary_count: 1, ..Default::default() };
    // Without its flag, an index that was left at 0 names no base.
    for flags in [vk::PipelineCreateFlags::DERIVATIVE, vk::PipelineCreateFlags::empty()] {
        let second =
            vk::ComputePipelineCreateInfo { flags, base_pipeline_index: 0, ..chained(2, &own) };
        let log = log_of(&[plain(BROKEN), second, plain(1)]);
        assert!(log.split(", ").nth(1).unwrap().contains("from binaries"), "{log}");
    }
}

#[test]
fn flags_and_empty_binaries_deep_in_a_chain_are_replaced_in_a_copy() {
    let flags = Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED;
    let wide = vk::PipelineCreateFlags2CreateInfo { flags, ..Default::default() };
    let none = vk::PipelineBinaryInfoKHR { next: (&raw const wide).cast(), ..Default::default() };
    let first =
        vk::PipelineRobustnessCreateInfo { next: (&raw const none).cast(), ..Default::default() };
    assert_eq!(log_of(&[chained(1, &first)]), "1 from binaries robust");
    assert_eq!((wide.flags, first.next), (flags, (&raw const none).cast()));

    // What cannot be copied is left to the driver.
    let unknown = vk::BaseInStructure {
        s_type: Type::from_raw(1_999_999_000),
        next: (&raw const wide).cast(),
    };
    assert_eq!(log_of(&[chained(1, &unknown)]), "1 cached");
}

#[test]
fn what_binaries_cannot_stand_in_for_is_left_alone() {
    for flags in [
        Flags::CAPTURE_STATISTICS_KHR,
        Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR,
        Flags::CAPTURE_DATA_KHR,
        Flags::LIBRARY_KHR | Flags::RETAIN_LINK_TIME_OPTIMIZATION_INFO_EXT,
    ] {
        let wide = vk::PipelineCreateFlags2CreateInfo { flags, ..Default::default() };
        assert_eq!(log_of(&[chained(1, &wide)]), "untouched", "{flags:?}");
    }
    let own = vk::PipelineBinaryInfoKHR { binary_count: 1, ..Default::default() };
    assert_eq!(log_of(&[chained(1, &own)]), "untouched");

    let libraries = vk::PipelineLibraryCreateInfoKHR::default();
    let fast_link = chained(1, &libraries);
    let flags = vk::PipelineCreateFlags::LINK_TIME_OPTIMIZATION_EXT;
    let optimised = vk::ComputePipelineCreateInfo { flags, ..fast_link };
    assert_eq!([log_of(&[fast_link]), log_of(&[optimised])], ["untouched", "1 from binaries"]);
    let beside_program = Creator { program_has_binaries: true, ..creator(Odd::default()) };
    assert_eq!(run(&beside_program, &[optimised]).2, "untouched");
    assert_eq!(run(&beside_program, &[plain(1)]).2, "1 from binaries");
}

#[test]
fn a_contribution_is_captured_released_and_sent_unless_compiling_is_forbidden() {
    let creator = creator(Odd { wants_contributions: true, ..Odd::default() });
    let picky = pipeline(4, Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
    let log = "2 captured, released, sent [2] [42], 4 cached";
    assert_eq!(run(&creator, &[plain(2), picky]), (REQUIRED, vec![2, 0], log.into()));
}
