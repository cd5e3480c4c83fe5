//! Writes a random program as LLVM IR.

use std::fmt::Write;

use super::{
    ARRAY_WORDS, Exit, OPERATIONS, PREDICATES, Program, SLOTS, Statement, TABLE_WORDS, Term,
    VARIABLES,
};

/// The names of the variables, then of the flags.
type Names = Vec<String>;
/// The blocks that branch somewhere, each with its names.
type Arrivals = Vec<(String, Names)>;

#[derive(Default)]
struct Printer {
    text: String,
    next: usize,
    block: String,
    names: Names,
    /// For each open loop, the labels and the arrivals of its exit and of its start.
    loops: Vec<[(String, Arrivals); 2]>,
}

fn type_of(index: usize) -> &'static str {
    if index < VARIABLES { "i32" } else { "i1" }
}

impl Printer {
    fn fresh(&mut self) -> String {
        self.next += 1;
        format!("n{}", self.next)
    }

    fn line(&mut self, text: String) {
        writeln!(self.text, "  {text}").unwrap();
    }

    fn value(&mut self, text: String) -> String {
        let name = format!("%{}", self.fresh());
        self.line(format!("{name} = {text}"));
        name
    }

    fn start(&mut self, label: &str, names: &Names) {
        writeln!(self.text, "{label}:").unwrap();
        (self.block, self.names) = (label.into(), names.clone());
    }

    fn branch(&mut self, label: &str) -> (String, Names) {
        self.line(format!("br label %{label}"));
        (self.block.clone(), self.names.clone())
    }

    fn phi(index: usize, arrivals: &Arrivals) -> String {
        let list: Vec<_> =
            arrivals.iter().map(|(block, names)| format!("[{}, %{block}]", names[index])).collect();
        format!("phi {} {}", type_of(index), list.join(", "))
    }

    fn join(&mut self, label: &str, arrivals: &Arrivals) {
        self.start(label, &arrivals[0].1);
        for index in 0..self.names.len() {
            if arrivals.iter().any(|arrival| arrival.1[index] != self.names[index]) {
                self.names[index] = self.value(Self::phi(index, arrivals));
            }
        }
    }

    fn term(&self, term: Term) -> String {
        match term {
            Term::Variable(index) => self.names[index].clone(),
            Term::Constant(bits) => (bits as i32).to_string(),
        }
    }

    fn flag(&self, flag: usize) -> String {
        self.names[VARIABLES + flag].clone()
    }

    fn resize(&mut self, value: String, from: u32, to: u32, signed: bool) -> String {
        let cast = if to < from {
            "trunc"
        } else if signed {
            "sext"
        } else {
            "zext"
        };
        if from == to { value } else { self.value(format!("{cast} i{from} {value} to i{to}")) }
    }

    fn element(&mut self, space: u32, base: &str, index: Term, count: u32) -> String {
        let index = self.value(format!("and i32 {}, {}", self.term(index), count - 1));
        format!(
            "ptr addrspace({space}) {}",
            self.value(format!("getelementptr i32, ptr addrspace({space}) {base}, i32 {index}"))
        )
    }

    fn store(&mut self, slot: usize, value: Term) {
        let at = self.element(1, "%own", Term::Constant(slot as u32), 32);
        self.line(format!("store i32 {}, {at}", self.term(value)));
    }

    fn arms(&mut self, labels: &[String], arms: &[Vec<Statement>]) {
        let (end, names) = (self.fresh(), self.names.clone());
        let arm = |(label, arm): (&String, &Vec<Statement>)| {
            self.start(label, &names);
            arm.iter().for_each(|statement| self.statement(statement));
            self.branch(&end)
        };
        let arrivals = labels.iter().zip(arms).map(arm).collect();
        self.join(&end, &arrivals);
    }

    fn fork(&mut self, condition: String) -> [String; 2] {
        let labels = [self.fresh(), self.fresh()];
        self.line(format!("br i1 {condition}, label %{}, label %{}", labels[0], labels[1]));
        labels
    }

    fn exit_if(&mut self, condition: String, first: &[Statement], exit: Exit) {
        let ([leave, stay], names) = (self.fork(condition), self.names.clone());
        self.start(&leave, &names);
        first.iter().for_each(|statement| self.statement(statement));
        self.leave(exit);
        self.start(&stay, &names);
    }

    fn leave(&mut self, exit: Exit) {
        let (Exit::Break(level) | Exit::Continue(level)) = exit else {
            return self.line("ret void".into());
        };
        let side = usize::from(exit == Exit::Continue(level));
        let arrival = self.branch(&self.loops[level][side].0.clone());
        self.loops[level][side].1.push(arrival);
    }

    fn repeat(&mut self, trips: Term, body: &[Statement]) {
        let (trips, [header, end]) =
            (self.value(format!("and i32 {}, 3", self.term(trips))), [self.fresh(), self.fresh()]);
        let (entry, level) = (self.branch(&header), self.loops.len());
        let phis: Names = (0..self.names.len()).map(|index| format!("%{header}.{index}")).collect();
        self.start(&header, &phis);
        self.loops.push([(end.clone(), Vec::new()), (header.clone(), vec![entry])]);
        let before = std::mem::take(&mut self.text);
        self.line(format!("%{header}.next = add i32 %{header}.count, 1"));
        let is_done = self.value(format!("icmp eq i32 %{header}.count, {trips}"));
        self.exit_if(is_done, &[], Exit::Break(level));
        body.iter().for_each(|statement| self.statement(statement));
        self.leave(Exit::Continue(level));

        let ([(_, exits), (_, entries)], inside) =
            (self.loops.pop().unwrap(), std::mem::replace(&mut self.text, before));
        phis.iter()
            .enumerate()
            .for_each(|(index, phi)| self.line(format!("{phi} = {}", Self::phi(index, &entries))));
        let again: String = entries[1..]
            .iter()
            .map(|entry| [", [%", &header, ".next, %", &entry.0, "]"].concat())
            .collect();
        self.line(format!("%{header}.count = phi i32 [0, %{}]{again}", entries[0].0));
        self.text += &inside;
        self.join(&end, &exits);
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Compute { to, operation, bits, signed, terms } => {
                let [a, mut b] = terms.map(|term| self.resize(self.term(term), 32, bits, signed));
                if operation >= 9 {
                    b = self.value(format!("lshr i{bits} {b}, 1"));
                    b = self.value(format!("or i{bits} {b}, 1"));
                } else if operation >= 6 {
                    b = self.value(format!("and i{bits} {b}, {}", bits - 1));
                }
                let mut result = self.value(format!("{} i{bits} {a}, {b}", OPERATIONS[operation]));
                if bits == 64 {
                    let high = self.value(format!("lshr i64 {result}, 32"));
                    result = self.value(format!("xor i64 {result}, {high}"));
                }
                self.names[to] = self.resize(result, bits, 32, signed);
            }
            Statement::Compare { to, predicate, bits, terms } => {
                let [a, b] = terms.map(|term| self.resize(self.term(term), 32, bits, true));
                self.names[VARIABLES + to] =
                    self.value(format!("icmp {} i{bits} {a}, {b}", PREDICATES[predicate]));
            }
            Statement::Logic { to, operation, flags: [a, b] } => {
                let opposite = self.value(format!("xor i1 {}, true", self.flag(b)));
                self.names[VARIABLES + to] = self.value(format!(
                    "{} i1 {}, {opposite}",
                    OPERATIONS[operation],
                    self.flag(a)
                ));
            }
            Statement::Select { to, flag, terms: [a, b] } => {
                self.names[to] = self.value(format!(
                    "select i1 {}, i32 {}, i32 {}",
                    self.flag(flag),
                    self.term(a),
                    self.term(b)
                ));
            }
            Statement::Load { to, index, flag } => {
                let pointer = "ptr addrspace(7)";
                let buffer = flag.map(|flag| {
                    self.value(format!(
                        "select i1 {}, {pointer} %upper, {pointer} %lower",
                        self.flag(flag)
                    ))
                });
                let at = self.element(
                    if flag.is_some() { 7 } else { 4 },
                    buffer.as_deref().unwrap_or("%table"),
                    index,
                    TABLE_WORDS / 2,
                );
                self.names[to] = self.value(format!("load i32, {at}"));
            }
            Statement::Store { slot, value } => self.store(slot, value),
            Statement::Array { to, in_lds, terms: [write, value, read] } => {
                let (space, base) = if in_lds { (3, "%shared") } else { (5, "%private") };
                let [write, read] =
                    [write, read].map(|index| self.element(space, base, index, ARRAY_WORDS));
                self.line(format!("store i32 {}, {write}", self.term(value)));
                self.names[to] = self.value(format!("load i32, {read}"));
            }
            Statement::If { flag, ref arms } => {
                let labels = self.fork(self.flag(flag));
                self.arms(&labels, arms);
            }
            Statement::Switch { selector, ref arms } => {
                let (selector, labels) = (
                    self.value(format!("and i32 {}, 3", self.term(selector))),
                    [0; 3].map(|_| self.fresh()),
                );
                let [a, b, other] = &labels;
                self.line(format!(
                    "switch i32 {selector}, label %{other} [i32 0, label %{a} i32 1, label %{b}]"
                ));
                self.arms(&labels, arms);
            }
            Statement::Loop { trips, ref body } => self.repeat(trips, body),
            Statement::ExitIf { flag, ref first, exit } => {
                self.exit_if(self.flag(flag), first, exit)
            }
        }
    }
}

impl Program {
    /// What a module of these programs starts with.
    pub const PRELUDE: &str = "@lds = addrspace(3) global [1024 x i8] undef, align 16\n";

    /// The arguments are the output, the table, and a descriptor of each half of the table.
    pub fn to_ir(&self, name: &str) -> String {
        let mut p = Printer { block: "entry".into(), ..Printer::default() };
        p.text = format!(
            "define amdgpu_cs void @{name}(ptr addrspace(1) inreg %out, ptr addrspace(4) inreg %table, \
             ptr addrspace(8) inreg %a, ptr addrspace(8) inreg %b, i32 %lane) {{\nentry:
              %private = alloca [{} x i32], addrspace(5)
              %shared = getelementptr [4 x i32], ptr addrspace(3) @lds, i32 %lane
              store <4 x i32> zeroinitializer, ptr addrspace(5) %private, align 4
              store <4 x i32> zeroinitializer, ptr addrspace(3) %shared, align 4
              %own = getelementptr [{SLOTS} x i32], ptr addrspace(1) %out, i32 %lane
              %lower = addrspacecast ptr addrspace(8) %a to ptr addrspace(7)
              %upper = addrspacecast ptr addrspace(8) %b to ptr addrspace(7)
              %odd = trunc i32 %lane to i1
              %low = icmp ult i32 %lane, 21\n",
            self.array_size
        );
        for variable in 0..VARIABLES {
            let index = p.value(format!(
                "add i32 {}, {variable}",
                if variable < VARIABLES / 2 { "0" } else { "%lane" }
            ));
            p.names.push(index);
            let at = p.element(4, "%table", Term::Variable(variable), TABLE_WORDS);
            p.names[variable] = p.value(format!("load i32, {at}"));
        }
        p.names.extend(["true", "%odd", "%low"].map(String::from));
        self.body.iter().for_each(|statement| p.statement(statement));
        (0..VARIABLES).for_each(|variable| p.store(variable, Term::Variable(variable)));
        p.text + "  ret void\n}\n"
    }
}
