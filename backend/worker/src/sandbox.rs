//! Confines the calling process for good: no files, no sockets, no other processes.
//!
//! seccomp and Landlock each stop file access alone, so a hole in one list is not a way out.

use std::collections::BTreeMap;
use std::error::Error;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetStatus, Scope};
use rustix::process::{Resource, Rlimit, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Returns what could not be put in force, and why.
pub fn confine(memory: u64) -> Vec<String> {
    let steps = [
        ("resource limits", limit_resources(memory)),
        ("Landlock", deny_all_paths()),
        ("seccomp", filter_system_calls()),
    ];
    steps.into_iter().filter_map(|(name, step)| Some(format!("{name}: {}", step.err()?))).collect()
}

fn limit_resources(memory: u64) -> Result {
    for (resource, wanted) in [(Resource::Data, memory), (Resource::Core, 0)] {
        let most = rustix::process::getrlimit(resource).maximum.map_or(wanted, |m| m.min(wanted));
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    Ok(())
}

fn deny_all_paths() -> Result {
    let abi = ABI::V6;
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?;
    match ruleset.create()?.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel does not offer it".into()),
        _ => Ok(()),
    }
}

fn filter_system_calls() -> Result {
    use libc::*;
    let unconditional = [
        SYS_read,
        SYS_write,
        SYS_writev,
        SYS_recvfrom,
        SYS_sendto,
        SYS_close,
        SYS_brk,
        SYS_munmap,
        SYS_mremap,
        SYS_madvise,
        SYS_futex,
        SYS_sched_yield,
        SYS_clock_gettime,
        SYS_getrandom,
        SYS_getrusage,
        SYS_getpid,
        SYS_gettid,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_sigaltstack,
        SYS_restart_syscall,
        SYS_exit,
        SYS_exit_group,
    ];
    let mut rules: BTreeMap<_, _> = unconditional.map(|call| (call, Vec::new())).into();
    let only_if = |argument, test, value| -> Result<_> {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?;
        Ok(vec![SeccompRule::new(vec![condition])?])
    };
    for call in [SYS_mmap, SYS_mprotect] {
        rules.insert(call, only_if(2, SeccompCmpOp::MaskedEq(PROT_EXEC as u64), 0)?);
    }
    // `abort` signals its own process.
    rules.insert(SYS_tgkill, only_if(0, SeccompCmpOp::Eq, std::process::id().into())?);

    // An error rather than a kill lets the compiler say what it wanted, such as an `.incbin` file.
    let refuse = SeccompAction::Errno(EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}
