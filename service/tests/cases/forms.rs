//! Checks of the instructions that a shader uses, in words that hold on every generation.

use wavesmith_emulator::Generation;

use crate::driver::Shader;

/// For a case whose header asks only for a result.
pub fn any_form(_: &Shader) {}

impl Shader {
    /// The instructions that start with `prefix` and contain `part`.
    pub fn find(&self, prefix: &str, part: &str) -> Vec<&str> {
        self.program
            .lines()
            .filter(|line| line.starts_with(prefix) && line.contains(part))
            .collect()
    }

    #[track_caller]
    pub fn assert_has(&self, prefix: &str, part: &str) {
        assert!(!self.find(prefix, part).is_empty(), "no `{prefix}` with `{part}` on {self}");
    }

    #[track_caller]
    pub fn assert_lacks(&self, prefix: &str) {
        assert!(self.find(prefix, "").is_empty(), "`{prefix}` on {self}");
    }

    /// `access` is `load` or `store`.
    #[track_caller]
    pub fn assert_per_lane_pointer(&self, access: &str) {
        match self.target().generation {
            Generation::Gfx6 => self.assert_has(&format!("buffer_{access}"), "addr64"),
            _ => self.assert_has(&format!("global_{access}"), ""),
        }
    }

    #[track_caller]
    pub fn assert_no_waterfall(&self) {
        self.assert_lacks("v_readfirstlane");
        self.assert_lacks("s_and_saveexec");
    }

    /// The last instruction that starts with `prefix` sits in a loop over `dwords` descriptor dwords.
    #[track_caller]
    pub fn assert_waterfall(&self, prefix: &str, dwords: usize) {
        let lines: Vec<_> = self.program.lines().collect();
        let access = lines.iter().rposition(|line| line.starts_with(prefix));
        let access = access.unwrap_or_else(|| panic!("no `{prefix}` on {self}"));
        let is_branch = |line: &&&str| line.starts_with("s_cbranch");
        let before: Vec<_> =
            lines[..access].iter().rev().take_while(|line| !is_branch(line)).collect();
        let count = |prefix| before.iter().filter(|line| line.starts_with(prefix)).count();
        let branches_back =
            lines[access..].iter().find(is_branch).is_some_and(|line| line.contains("execnz"));
        assert!(
            count("v_readfirstlane") >= dwords
                && count("v_cmp") > 0
                && count("s_and_saveexec") > 0
                && branches_back,
            "`{prefix}` is in no waterfall loop over {dwords} dwords on {self}"
        );
    }

    pub fn scratch_size(&self) -> u32 {
        self.code.stages[0].scratch_size
    }
}
