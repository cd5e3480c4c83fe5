//! Confines the calling process for good: no files, no sockets, no other processes.
//!
//! When sealed, seccomp and Landlock each stop file access alone, so a hole in one list is not a way
//! out. A library may open files, and only Landlock can tell which.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
pub enum Policy<'a> {
    /// Memory, and the descriptors that are open already.
    Sealed,
    /// Also threads, files in memory, `/dev/null`, and reading beneath these paths.
    Library { readable: &'a [PathBuf] },
}

/// Returns what could not be put in force, and why.
pub fn confine(memory: u64, policy: Policy<'_>) -> Vec<String> {
    let steps = [
        ("resource limits", limit_resources(memory)),
        ("Landlock", restrict_paths(policy)),
        ("seccomp", filter_system_calls(policy)),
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

fn restrict_paths(policy: Policy<'_>) -> Result {
    let abi = ABI::V6;
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?;
    if let Policy::Library { readable } = policy {
        ruleset = ruleset
            .add_rules(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(
                ["/dev/null"],
                AccessFs::ReadFile | AccessFs::WriteFile,
            ))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel does not offer it".into()),
        _ => Ok(()),
    }
}

const LIBRARY_CALLS: &[libc::c_long] = &[
    libc::SYS_fstat,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_lseek,
    libc::SYS_getdents64,
    libc::SYS_readlinkat,
    libc::SYS_faccessat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_access,
    libc::SYS_memfd_create,
    libc::SYS_ftruncate,
    libc::SYS_getuid,
    libc::SYS_geteuid,
    libc::SYS_getgid,
    libc::SYS_getegid,
    libc::SYS_sysinfo,
    libc::SYS_sched_getaffinity,
    libc::SYS_set_robust_list,
    libc::SYS_rseq,
    libc::SYS_clock_nanosleep,
];

fn filter_system_calls(policy: Policy<'_>) -> Result {
    use libc::*;
    let unconditional = [
        SYS_read,
        SYS_pread64,
        SYS_ppoll,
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
    let mut refusal = EPERM;
    if let Policy::Library { .. } = policy {
        rules.extend(LIBRARY_CALLS.iter().map(|&call| (call, Vec::new())));
        let writing = (O_CREAT | O_TRUNC | O_APPEND | O_WRONLY) as u64;
        rules.insert(SYS_openat, only_if(2, SeccompCmpOp::MaskedEq(writing), 0)?);
        let thread = CLONE_THREAD as u64;
        rules.insert(SYS_clone, only_if(0, SeccompCmpOp::MaskedEq(thread), thread)?);
        // The others set owners and signals, by which a descriptor could reach another process.
        let commands = [F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_ADD_SEALS];
        for command in commands {
            let rule = only_if(1, SeccompCmpOp::Eq, command as u64)?;
            rules.entry(SYS_fcntl).or_default().extend(rule);
        }
        // This makes the C library fall back from `clone3`, whose flags no filter can see.
        refusal = ENOSYS;
    }
    let refuse = SeccompAction::Errno(refusal as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, refuse, SeccompAction::Allow, architecture)?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}
