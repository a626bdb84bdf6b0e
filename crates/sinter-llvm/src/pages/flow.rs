//! A function after register allocation, reduced to what it does with general registers and pages.

/// A block, and a step in it.
pub type At = (usize, usize);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Other,
    /// It puts a page of its class into its register.
    Page,
    /// It needs a page of its class, in any register. It reads that before it writes anything.
    User,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub role: Role,
    pub register: u8,
    /// Steps of one class can be made to mean the same page.
    pub class: usize,
    /// Masks of the registers that it writes and reads besides.
    pub defs: u32,
    pub uses: u32,
    /// The registers from which a user must not take a page that another `ADRP` made.
    pub shuns: u32,
    /// The instruction whose address it names.
    pub origin: usize,
}

impl Step {
    fn own(&self, role: Role) -> u32 {
        u32::from(self.role == role) << self.register
    }

    pub fn all_defs(&self) -> u32 {
        self.defs | self.own(Role::Page)
    }

    pub fn live_before(&self, live_after: u32) -> u32 {
        live_after & !self.all_defs() | self.uses | self.own(Role::User)
    }

    /// Makes it stand for a following step as well.
    pub fn append(&mut self, next: &Self) {
        self.uses |= next.live_before(0) & !self.defs;
        self.defs |= next.all_defs();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub steps: Vec<Step>,
    /// The terminators.
    pub exit: Step,
    pub successors: Vec<usize>,
    pub dominator: usize,
    pub frequency: f64,
    /// What one more instruction here may cost, if the frequency is a wrong guess.
    pub risk: f64,
    /// It ends in a call that doesn't return.
    pub is_dead_end: bool,
    /// No register can carry a page into it.
    pub starts_clear: bool,
    /// Callee-saved registers have been saved here.
    pub has_frame: bool,
    pub live_in: u32,
}

impl Block {
    pub fn push(&mut self, step: Step) {
        match self.steps.last_mut() {
            Some(last) if (last.role, step.role) == (Role::Other, Role::Other) => {
                last.append(&step)
            }
            _ => self.steps.push(step),
        }
    }
}

/// An `ADRP`, and the steps that may read its result.
#[derive(Clone, Debug)]
pub struct Web {
    pub at: At,
    pub users: Vec<At>,
    /// Something else reads it too, such as a copy, so it must stay in its register.
    pub is_pinned: bool,
    /// The origins of the webs that it has replaced.
    pub replaced: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Flow {
    /// In a preorder of the dominator tree.
    pub blocks: Vec<Block>,
}

impl Flow {
    pub fn step(&self, (block, step): At) -> &Step {
        &self.blocks[block].steps[step]
    }

    pub fn step_mut(&mut self, (block, step): At) -> &mut Step {
        &mut self.blocks[block].steps[step]
    }

    pub fn places(&self) -> impl Iterator<Item = At> {
        let blocks = self.blocks.iter().enumerate();
        blocks.flat_map(|(at, block)| (0..block.steps.len()).map(move |step| (at, step)))
    }

    /// For each block, one more than the last block that it dominates.
    pub fn subtree_ends(&self) -> Vec<usize> {
        let mut ends: Vec<usize> = (1..=self.blocks.len()).collect();
        for (at, block) in self.blocks.iter().enumerate().rev() {
            ends[block.dominator] = ends[block.dominator].max(ends[at]);
        }
        ends
    }

    /// What is live before a step, or for one past the last before the terminators.
    pub fn live_before(&self, (block, step): At) -> u32 {
        let block = &self.blocks[block];
        let after =
            (block.successors.iter()).fold(0, |live, &next| live | self.blocks[next].live_in);
        let steps = block.steps[step..].iter().rev();
        steps.fold(block.exit.live_before(after), |live, step| {
            step.live_before(live)
        })
    }

    pub fn find_liveness(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.live_in = 0);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..self.blocks.len()).rev() {
                let live = self.live_before((block, 0));
                changed |= std::mem::replace(&mut self.blocks[block].live_in, live) != live;
            }
        }
    }

    /// Liveness must be known.
    pub fn webs(&self) -> Vec<Web> {
        let mut last_visitor = vec![None; self.blocks.len()];
        let pages = self.places().filter(|&at| self.step(at).role == Role::Page);
        pages.map(|at| self.web(at, &mut last_visitor)).collect()
    }

    fn web(&self, at: At, last_visitor: &mut [Option<At>]) -> Web {
        let page = self.step(at);
        let (mut users, mut is_pinned, mask) = (Vec::new(), false, page.all_defs());
        let mut pending = vec![(at.0, at.1 + 1)];
        'paths: while let Some((number, first)) = pending.pop() {
            let block = &self.blocks[number];
            for (index, step) in block
                .steps
                .iter()
                .chain([&block.exit])
                .enumerate()
                .skip(first)
            {
                is_pinned |= step.uses & mask != 0;
                if step.own(Role::User) == mask && step.class == page.class {
                    users.push((number, index));
                } else {
                    is_pinned |= step.own(Role::User) == mask;
                }
                if step.all_defs() & mask != 0 {
                    continue 'paths;
                }
            }
            for &next in &block.successors {
                if self.blocks[next].live_in & mask != 0
                    && last_visitor[next].replace(at) != Some(at)
                {
                    pending.push((next, 0));
                }
            }
        }
        Web {
            at,
            users,
            is_pinned,
            replaced: Vec::new(),
        }
    }
}
