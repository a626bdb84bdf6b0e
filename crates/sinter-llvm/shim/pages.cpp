// Describes how an AArch64 function finds its globals, and makes the changes that Rust asks for.
// src/llvm/pages.rs declares the same types and functions for Rust.

#include "pages.h"
#include "shim.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/CodeGen/MachineBlockFrequencyInfo.h"
#include "llvm/CodeGen/MachineConstantPool.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetLoweringObjectFile.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using varloc::Slice;

namespace pages {

// AArch64's flags of operands, whose header LLVM doesn't install.
enum : unsigned { PageFlags = 0x1, LowFlags = 0x22, GotFlags = 0x10 };

struct Address {
  const Constant *Object;
  int64_t Offset;
  // Zero unless the object is in the function's constant pool.
  uint32_t PoolAlignment;
  bool InGot;
};

// Registers are numbered as in the encoding, and sets of them are masks.
struct Instruction {
  MachineInstr *MI;
  Address To;
  // These leave out `Register`.
  uint32_t Defs, Uses;
  enum : uint8_t { Other, Terminator, Page, Low, Both } Role;
  uint8_t Register;
};

struct Block {
  MachineBasicBlock *MBB;
  double Frequency;
  uint32_t InstructionsEnd, SuccessorsEnd, Dominator;
  bool IsPad, Saves, Restores, Returns, InLoop;
};

struct Editor;

struct Code {
  Editor *Edit;
  Text Name;
  Slice<Block> Blocks;
  Slice<Instruction> Instructions;
  Slice<uint32_t> Successors;
  // Negative without a profile.
  int64_t EntryCount;
  uint32_t Reserved, CalleeSaved;
  bool IsAllocated, SavesLinkAlone, IsForSize;
};

struct Variable {
  Text Name;
  uint64_t Size, Alignment;
  // `None` unless it is defined here and nothing but its kind decides where it goes.
  enum : uint8_t { None, ReadOnly, Data, Zeroed } Area;
  bool IsLocal;
};

extern "C" void sinter_pages_share(Sharer *, const Code &);

struct Editor : MachineFunctionPass {
  static inline char IDs[2];
  Sharer *Rust;
  bool IsAllocated;
  MachineFunction *MF = nullptr;
  const TargetInstrInfo *TII = nullptr;
  StringMap<unsigned> Opcodes;
  unsigned Adrp, MovAddr, MovAddrPool, LoadGot;
  MCRegister Registers[31];
  // For each of LLVM's registers, the general ones that it overlaps.
  std::vector<uint32_t> Masks;
  SmallPtrSet<const Value *, 8> Fixed;

  Editor(Sharer *Rust, bool IsAllocated)
      : MachineFunctionPass(IDs[IsAllocated]), Rust(Rust), IsAllocated(IsAllocated) {}
  StringRef getPassName() const override { return "Share pages of globals"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesCFG();
    Usage.addRequired<MachineBlockFrequencyInfoWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  void learnModule() {
    for (unsigned Opcode = 0; Opcode < TII->getNumOpcodes(); ++Opcode)
      if (is_contained({"ADRP", "MOVaddr", "MOVaddrCP", "LOADgot", "ADDXri", "LDRXui"},
                       TII->getName(Opcode)))
        Opcodes[TII->getName(Opcode)] = Opcode;
    Adrp = Opcodes["ADRP"], MovAddr = Opcodes["MOVaddr"];
    MovAddrPool = Opcodes["MOVaddrCP"], LoadGot = Opcodes["LOADgot"];
    const TargetRegisterInfo *TRI = MF->getSubtarget().getRegisterInfo();
    Masks.resize(TRI->getNumRegs());
    for (const TargetRegisterClass *Class : TRI->regclasses())
      if (StringRef(TRI->getRegClassName(Class)) == "GPR64common")
        for (MCRegister Reg : *Class) {
          Registers[TRI->getEncodingValue(Reg)] = Reg;
          for (MCRegAliasIterator Alias(Reg, TRI, true); Alias.isValid(); ++Alias)
            Masks[*Alias] |= 1u << TRI->getEncodingValue(Reg);
        }
    const Module &M = *MF->getFunction().getParent();
    SmallVector<GlobalValue *> Used;
    collectUsedGlobalVariables(M, Used, false);
    collectUsedGlobalVariables(M, Used, true);
    Fixed.insert_range(Used);
    for (const GlobalObject &Object : M.global_objects())
      if (MDNode *Node = Object.getMetadata(LLVMContext::MD_associated))
        if (auto *Partner = dyn_cast_or_null<ValueAsMetadata>(Node->getOperand(0)))
          Fixed.insert({&Object, Partner->getValue()});
  }

  bool read(const MachineOperand &MO, unsigned Flags, Address &To) const {
    if (!(MO.isGlobal() || MO.isCPI()) || MO.getTargetFlags() != Flags)
      return false;
    if (MO.isGlobal()) {
      To = {MO.getGlobal(), MO.getOffset(), 0, Flags == GotFlags};
      return true;
    }
    const MachineConstantPoolEntry &Entry = MF->getConstantPool()->getConstants()[MO.getIndex()];
    if (Entry.isMachineConstantPoolEntry())
      return false;
    To = {Entry.Val.ConstVal, MO.getOffset(), uint32_t(Entry.getAlign().value()), false};
    return true;
  }

  bool makesPage(const MachineInstr &MI) const {
    return is_contained({Adrp, MovAddr, MovAddrPool, LoadGot}, MI.getOpcode());
  }

  Instruction describe(MachineInstr &MI) const {
    Instruction I{&MI, {}, 0, 0, MI.isTerminator() ? I.Terminator : I.Other, 0};
    const MachineOperand *Own = nullptr;
    bool IsPlain = !MI.isBundled() && !MI.isInlineAsm();
    if (IsPlain && makesPage(MI)) {
      if (read(MI.getOperand(1), MI.getOpcode() == LoadGot ? GotFlags : PageFlags, I.To))
        I.Role = MI.getOpcode() == Adrp ? I.Page : I.Both, Own = &MI.getOperand(0);
    } else if (IsPlain && MI.getNumOperands() > 2 && MI.getOperand(1).isReg() &&
               read(MI.getOperand(2), LowFlags, I.To)) {
      I.Role = I.Low, Own = &MI.getOperand(1);
    }
    if (!IsAllocated)
      return I;
    // A result that nothing reads may have been sent to the zero register.
    if (Own && !Masks[Own->getReg()])
      I.Role = I.Other, Own = nullptr;
    for (const MachineOperand &MO : const_mi_bundle_ops(MI))
      if (&MO == Own) {
        I.Register = countr_zero(Masks[MO.getReg()]);
      } else if (MO.isReg()) {
        I.Defs |= MO.isDef() ? Masks[MO.getReg()] : 0;
        I.Uses |= MO.readsReg() ? Masks[MO.getReg()] : 0;
      } else if (MO.isRegMask()) {
        for (auto [Number, Reg] : enumerate(Registers))
          I.Defs |= MO.clobbersPhysReg(Reg) << Number;
      }
    return I;
  }

  // A preorder of the dominator tree, in which few edges but those of loops lead backwards.
  std::vector<MachineBasicBlock *> order(const MachineDominatorTree &Tree) const {
    std::vector<SmallVector<MachineBasicBlock *, 2>> Children(MF->getNumBlockIDs());
    for (MachineBasicBlock *MBB : post_order(MF))
      if (auto *Above = Tree.getNode(MBB)->getIDom())
        Children[Above->getBlock()->getNumber()].push_back(MBB);
    std::vector<MachineBasicBlock *> Order, Pending{&MF->front()};
    while (!Pending.empty()) {
      Order.push_back(Pending.back());
      Pending.pop_back();
      append_range(Pending, Children[Order.back()->getNumber()]);
    }
    return Order;
  }

  bool runOnMachineFunction(MachineFunction &Function) override {
    MF = &Function, TII = MF->getSubtarget().getInstrInfo();
    const llvm::Function &F = MF->getFunction();
    if (F.hasOptNone() || MF->exposesReturnsTwice() || !MF->getRegInfo().tracksLiveness() ||
        MF->getTarget().getCodeModel() != CodeModel::Small ||
        MF->getTarget().getOptLevel() == CodeGenOptLevel::None)
      return false;
    if (Masks.empty())
      learnModule();
    size_t Pages = 0;
    for (MachineBasicBlock &MBB : *MF)
      Pages += count_if(MBB, [&](const MachineInstr &MI) { return makesPage(MI); });
    if (Pages < 2)
      return false;

    MachineDominatorTree Tree(*MF);
    auto &Frequencies = getAnalysis<MachineBlockFrequencyInfoWrapperPass>().getMBFI();
    BitVector InCycle(MF->getNumBlockIDs());
    for (auto Component = scc_begin(MF); !Component.isAtEnd(); ++Component)
      if (Component.hasCycle())
        for (MachineBasicBlock *MBB : *Component)
          InCycle.set(MBB->getNumber());
    const MachineFrameInfo &Frame = MF->getFrameInfo();
    std::vector<MachineBasicBlock *> Order = order(Tree);
    std::vector<uint32_t> Numbers(MF->getNumBlockIDs()), Successors;
    for (auto [Number, MBB] : enumerate(Order))
      Numbers[MBB->getNumber()] = Number;
    std::vector<Block> Blocks;
    std::vector<Instruction> Instructions;
    for (MachineBasicBlock *MBB : Order) {
      for (MachineInstr &MI : *MBB)
        if (IsAllocated ? !MI.isDebugInstr() : makesPage(MI))
          Instructions.push_back(describe(MI));
      for (MachineBasicBlock *Next : MBB->successors())
        Successors.push_back(Numbers[Next->getNumber()]);
      auto *Above = Tree.getNode(MBB)->getIDom();
      Blocks.push_back({MBB, Frequencies.getBlockFreqRelativeToEntryBlock(MBB),
                        uint32_t(Instructions.size()), uint32_t(Successors.size()),
                        Above ? Numbers[Above->getBlock()->getNumber()] : 0,
                        MBB->isEHPad() || MBB->isInlineAsmBrIndirectTarget(),
                        Frame.getSavePoints().contains(MBB), Frame.getRestorePoints().contains(MBB),
                        MBB->isReturnBlock(), InCycle[MBB->getNumber()]});
    }
    uint32_t Reserved = 0, CalleeSaved = 0;
    for (auto [Number, Reg] : enumerate(Registers))
      Reserved |= MF->getRegInfo().isReserved(Reg) << Number;
    for (const MCPhysReg *Reg = MF->getRegInfo().getCalleeSavedRegs(); *Reg; ++Reg)
      CalleeSaved |= Masks[*Reg];
    auto Count = F.getEntryCount();
    sinter_pages_share(
        Rust, {this,
               {F.getName().data(), F.getName().size()},
               ArrayRef(Blocks),
               ArrayRef(Instructions),
               ArrayRef(Successors),
               Count ? int64_t(Count->getCount()) : -1,
               Reserved,
               CalleeSaved,
               IsAllocated,
               IsAllocated && Frame.hasCalls() &&
                   !MF->getSubtarget().getFrameLowering()->hasFP(*MF),
               F.hasOptSize() || F.hasFnAttribute(Attribute::Cold)});
    return true;
  }

  MachineOperand operand(const Address &To, unsigned Flags) const {
    Flags |= To.InGot ? unsigned(GotFlags) : 0;
    if (!To.PoolAlignment)
      return MachineOperand::CreateGA(cast<GlobalValue>(To.Object), To.Offset, Flags);
    auto &Entries = MF->getConstantPool()->getConstants();
    auto Entry = find_if(Entries, [&](auto &Entry) { return Entry.Val.ConstVal == To.Object; });
    return MachineOperand::CreateCPI(Entry - Entries.begin(), To.Offset, Flags);
  }
};

extern "C" void sinter_pages_variable(Editor &Edit, const Address &At, Variable &Out) {
  const DataLayout &Layout = Edit.MF->getDataLayout();
  auto *GV = dyn_cast<GlobalVariable>(At.Object);
  Out = {{"", 0}, 0, 0, Variable::None, true};
  if (At.PoolAlignment) {
    Out.Size = Layout.getTypeAllocSize(At.Object->getType()).getKnownMinValue();
    Out.Alignment = At.PoolAlignment;
    Out.Area = At.Object->needsRelocation() ? Variable::None : Variable::ReadOnly;
    return;
  }
  if (!GV || !GV->getValueType()->isSized())
    return;
  Out = {{GV->getName().data(), GV->getName().size()},
         Layout.getTypeAllocSize(GV->getValueType()).getKnownMinValue(),
         Layout.getPreferredAlign(GV).value(),
         Variable::None,
         GV->hasLocalLinkage()};
  auto IsAssembly = [](const User *U) {
    return isa<CallBase>(U) && cast<CallBase>(U)->isInlineAsm();
  };
  if (!GV->hasDefinitiveInitializer() || GV->isDeclarationForLinker() || GV->hasSection() ||
      GV->hasImplicitSection() || GV->hasComdat() || GV->hasPartition() || GV->isThreadLocal() ||
      GV->isTagged() || GV->getCodeModel() || GV->getAddressSpace() || Edit.Fixed.contains(GV) ||
      GV->getInitializer()->needsRelocation() || any_of(GV->users(), IsAssembly))
    return;
  SectionKind Kind = TargetLoweringObjectFile::getKindForGlobal(GV, Edit.MF->getTarget());
  Out.Area = Kind.isReadOnly() ? Variable::ReadOnly
             : Kind.isBSS()    ? Variable::Zeroed
             : Kind.isData()   ? Variable::Data
                               : Variable::None;
}

// Gives a variable a section. A constant of the pool first becomes a variable of that name.
extern "C" void sinter_pages_place(Editor &Edit, const Address &At, Text Section) {
  auto *Object = const_cast<Constant *>(At.Object);
  Module &M = *Edit.MF->getFunction().getParent();
  auto *GV = At.PoolAlignment ? M.getNamedGlobal(Section.ref()) : cast<GlobalVariable>(Object);
  if (!GV) {
    GV = new GlobalVariable(M, Object->getType(), true, GlobalValue::PrivateLinkage, Object,
                            Section.ref());
    GV->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  }
  GV->setAlignment(At.PoolAlignment ? Align(At.PoolAlignment)
                                    : M.getDataLayout().getPreferredAlign(GV));
  GV->setSection(Section.ref());
}

// Makes the function use the variable of each name in place of that constant of its pool.
extern "C" void sinter_pages_leave_pool(Editor &Edit, const Address *Constants, const Text *Names,
                                        size_t Count) {
  Module &M = *Edit.MF->getFunction().getParent();
  DenseMap<std::pair<const Constant *, uint64_t>, GlobalVariable *> Variables;
  for (size_t I = 0; I < Count; ++I)
    Variables[{Constants[I].Object, Constants[I].PoolAlignment}] =
        M.getNamedGlobal(Names[I].ref());
  std::vector<GlobalVariable *> ByIndex;
  for (const MachineConstantPoolEntry &Entry : Edit.MF->getConstantPool()->getConstants()) {
    ByIndex.push_back(Variables.lookup({Entry.Val.ConstVal, Entry.getAlign().value()}));
    // An entry can't be removed, but the linker keeps at most one of these.
    if (ByIndex.back())
      const_cast<MachineConstantPoolEntry &>(Entry) = {
          Constant::getNullValue(Type::getInt32Ty(M.getContext())), Align(4)};
  }
  for (MachineBasicBlock &MBB : *Edit.MF)
    for (MachineInstr &MI : MBB.instrs())
      for (MachineOperand &MO : MI.operands())
        if (MO.isCPI() && ByIndex[MO.getIndex()])
          MO.ChangeToGA(ByIndex[MO.getIndex()], MO.getOffset(), MO.getTargetFlags());
}

// Makes an ADRP name another variable of the same page.
extern "C" void sinter_pages_rename(const Instruction &I, const Address &To) {
  I.MI->getOperand(1).ChangeToGA(cast<GlobalValue>(To.Object), To.Offset, PageFlags);
}

// Adds an ADRP before an instruction, or if that is null before the block's terminators.
extern "C" void sinter_pages_add(Editor &Edit, const Block &In, const Instruction *Before,
                                 uint8_t Register, const Address &To) {
  BuildMI(*In.MBB, Before ? Before->MI : In.MBB->getFirstTerminator(),
          Before ? Before->MI->getDebugLoc() : DebugLoc(), Edit.TII->get(Edit.Adrp),
          Edit.Registers[Register])
      .add(Edit.operand(To, PageFlags));
}

extern "C" void sinter_pages_erase(const Instruction &I) { I.MI->eraseFromParent(); }

// Makes an instruction take its page from a register.
extern "C" void sinter_pages_rebase(Editor &Edit, const Instruction &I, uint8_t Register) {
  I.MI->getOperand(1).ChangeToRegister(Edit.Registers[Register], false);
  if (I.Role == I.Both) {
    I.MI->setDesc(Edit.TII->get(Edit.Opcodes[I.To.InGot ? "LDRXui" : "ADDXri"]));
    I.MI->addOperand(I.To.InGot ? Edit.operand(I.To, LowFlags) : MachineOperand::CreateImm(0));
  }
}

extern "C" void sinter_pages_set_live(Editor &Edit, const Block &In, uint32_t Added,
                                      uint32_t Removed) {
  for (auto [Number, Reg] : enumerate(Edit.Registers))
    if (Added >> Number & 1)
      In.MBB->addLiveIn(Reg);
    else if (Removed >> Number & 1)
      In.MBB->removeLiveIn(Reg);
  In.MBB->sortUniqueLiveIns();
}

// Drops the flags that say where the values of these registers end.
extern "C" void sinter_pages_prolong(Editor &Edit, uint32_t Registers) {
  for (auto [Number, Reg] : enumerate(Edit.Registers))
    if (Registers >> Number & 1)
      Edit.MF->getRegInfo().clearKillFlags(Reg);
}

} // namespace pages

void PagePasses::add(Pass *P) {
  bool IsAllocated = P->getPassID() == &PrologEpilogCodeInserterID;
  if (Rust && (IsAllocated || P->getPassID() == &EarlyMachineLICMID))
    VarLocPasses::add(new pages::Editor(Rust, IsAllocated));
  VarLocPasses::add(P);
}
