//! Reads the lines of `llvm-objdump -d`, just far enough to know registers and branches.

/// Its bank's letter and its number.
pub type Register = (u8, u32);

pub struct Line<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub address: u64,
    /// The first word of its encoding.
    pub word: u32,
    /// The registers in the first operand, and in the others.
    pub first: Vec<Register>,
    pub others: Vec<Register>,
}

pub fn registers(text: &str) -> Vec<Register> {
    let of_word = |word: &str| {
        let word = match word {
            "vcc" => "s[106:107]",
            "vcc_lo" => "s106",
            "vcc_hi" => "s107",
            other => other,
        };
        let bank = *word.as_bytes().first().filter(|letter| b"sv".contains(letter))?;
        let range = word[1..].trim_matches(['[', ']']);
        let (low, high) = range.split_once(':').unwrap_or((range, range));
        Some((low.parse().ok()?..=high.parse().ok()?).map(move |number| (bank, number)))
    };
    let words =
        text.split([' ', ',', '(', ')', '|', '-', '.']).map(|word| word.trim_start_matches('['));
    words.filter_map(of_word).flatten().collect()
}

pub fn parse(line: &str) -> Option<Line<'_>> {
    let (text, comment) = line.split_once("//")?;
    let text = text.trim();
    let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
    let (first, others) = operands.split_once(',').unwrap_or((operands, ""));
    let (address, words) = comment.split_once(':')?;
    let address = u64::from_str_radix(address.trim(), 16).ok()?;
    let word = u32::from_str_radix(words.split_whitespace().next()?, 16).ok()?;
    Some(Line { text, name, address, word, first: registers(first), others: registers(others) })
}

pub fn number(text: &str) -> Option<u32> {
    text.strip_prefix("0x").map_or(text.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
}

impl Line<'_> {
    /// The address that a branch goes to.
    pub fn destination(&self) -> Option<u64> {
        let is_branch = self.name == "s_branch" || self.name.starts_with("s_cbranch");
        is_branch.then(|| self.address.wrapping_add_signed(4 + 4 * i64::from(self.word as i16)))
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.name, "s_branch" | "s_endpgm" | "s_setpc_b64")
    }
}
