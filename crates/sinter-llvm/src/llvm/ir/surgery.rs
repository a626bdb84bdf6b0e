//! Moves bodies, blocks and instructions, and makes what stands between their old and new places.

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Block, Builder, Ir, Linkage, Opcode, Type, Value, llvm};

unsafe extern "C" {
    fn sinter_taken_address(block: LLVMBasicBlockRef) -> LLVMValueRef;
    fn sinter_move_body(function: LLVMValueRef, ty: LLVMTypeRef) -> LLVMValueRef;
}

impl<'m> Value<'m> {
    /// Moves the body to a new, unnamed function, and leaves a declaration. With another type, the
    /// old parameters must have no users.
    pub fn move_body(self, ty: Option<Type<'m>>) -> Self {
        assert!(!self.is_declaration());
        assert!(ty.is_none() || self.parameters().iter().all(|it| it.users().is_empty()));
        let ty = ty.map(|ty| ty.0).unwrap_or_default();
        Self::of(llvm!(sinter_move_body(self.to(LLVMIsAFunction), ty)))
    }

    /// What a function returns.
    pub fn result_type(self) -> Type<'m> {
        let ty = llvm!(LLVMGlobalGetValueType(self.to(LLVMIsAFunction)));
        Type::of(llvm!(LLVMGetReturnType(ty)))
    }

    pub fn is_parameter(self) -> bool {
        self.is(LLVMIsAArgument)
    }

    /// The first place after an instruction where an ordinary one may stand.
    pub fn next_place(self) -> Self {
        let next = |it: Self| Self::of(llvm!(LLVMGetNextInstruction(it.instruction())));
        let leads =
            |it: &Self| matches!(it.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMLandingPad));
        let mut later = std::iter::successors(Some(next(self)), |&it| leads(&it).then(|| next(it)));
        later
            .find(|it| !leads(it))
            .expect("a block has a terminator")
    }

    /// The block from which a phi takes one of its operands.
    pub fn incoming_block(self, operand: usize) -> Block<'m> {
        assert!(operand < llvm!(LLVMCountIncoming(self.to(LLVMIsAPHINode))) as usize);
        Block::of(llvm!(LLVMGetIncomingBlock(self.0, operand as u32)))
    }
}

impl<'m> Block<'m> {
    /// The constant that is its address, if something has taken that.
    pub fn taken_address(self) -> Option<Value<'m>> {
        Value::maybe(llvm!(sinter_taken_address(self.0)))
    }

    pub fn address(self) -> Value<'m> {
        Value::of(llvm!(LLVMBlockAddress(self.function().0, self.0)))
    }

    pub fn move_to_start(self) {
        let first = llvm!(LLVMGetFirstBasicBlock(self.function().0));
        llvm!(LLVMMoveBasicBlockBefore(self.0, first));
    }

    pub fn move_to_end(self) {
        let last = llvm!(LLVMGetLastBasicBlock(self.function().0));
        llvm!(LLVMMoveBasicBlockAfter(self.0, last));
    }
}

impl<'m> Type<'m> {
    /// Whether a value of the type can be kept in memory.
    pub fn is_sized(self) -> bool {
        llvm!(LLVMTypeIsSized(self.0)) != 0
            && llvm!(LLVMGetTypeKind(self.0)) != llvm_sys::LLVMTypeKind::LLVMX86_AMXTypeKind
    }

    /// A function type with this result.
    pub fn taking(self, parameters: &[Self]) -> Self {
        let (start, count) = (parameters.as_ptr().cast_mut().cast(), parameters.len());
        Self::of(llvm!(LLVMFunctionType(self.0, start, count as u32, 0)))
    }
}

impl<'m> Ir<'m> {
    pub fn void_type(self) -> Type<'m> {
        Type::of(llvm!(LLVMVoidTypeInContext(self.context())))
    }

    pub fn pointer_type(self) -> Type<'m> {
        Type::of(llvm!(LLVMPointerTypeInContext(self.context(), 0)))
    }

    /// Declares a variable that lies near the code.
    pub fn declare_array(self, name: &[u8], element: Type<'m>, length: u64) -> Value<'m> {
        let ty = llvm!(LLVMArrayType2(element.0, length));
        let array = Value::of(llvm!(LLVMAddGlobal(self.0, ty, c"".as_ptr())));
        llvm!(LLVMSetVisibility(
            array.0,
            llvm_sys::LLVMVisibility::LLVMHiddenVisibility
        ));
        array.set_name(name);
        array
    }

    pub fn struct_type(self, fields: &[Type<'m>]) -> Type<'m> {
        let (start, count) = (fields.as_ptr().cast_mut().cast(), fields.len() as u32);
        Type::of(llvm!(LLVMStructTypeInContext(
            self.context(),
            start,
            count,
            0
        )))
    }

    pub fn offset_of_field(self, ty: Type<'m>, field: u32) -> u32 {
        use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMOffsetOfElement};
        assert!(field < llvm!(LLVMCountStructElementTypes(ty.0)));
        llvm!(LLVMOffsetOfElement(
            LLVMGetModuleDataLayout(self.0),
            ty.0,
            field
        )) as u32
    }

    /// The pointer with this value.
    pub fn address(self, number: u64) -> Value<'m> {
        let number = self.integer(64, number);
        Value::of(llvm!(LLVMConstIntToPtr(number.0, self.pointer_type().0)))
    }

    /// A private constant array.
    pub fn pointer_table(self, pointers: &[Value<'m>]) -> Value<'m> {
        let (start, count) = (pointers.as_ptr().cast_mut().cast(), pointers.len() as u64);
        let array = llvm!(LLVMConstArray2(self.pointer_type().0, start, count));
        let table = llvm!(LLVMAddGlobal(self.0, LLVMTypeOf(array), c"".as_ptr()));
        llvm!(LLVMSetInitializer(table, array));
        llvm!(LLVMSetGlobalConstant(table, 1));
        llvm!(LLVMSetLinkage(table, Linkage::LLVMPrivateLinkage));
        Value::of(table)
    }
}

impl<'m> Builder<'m> {
    /// Takes an instruction from its place.
    pub fn adopt(&self, instruction: Value<'m>) {
        llvm!(LLVMInstructionRemoveFromParent(instruction.instruction()));
        llvm!(LLVMInsertIntoBuilder(self.0, instruction.0));
    }

    pub fn alloca(&self, ty: Type<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildAlloca(self.0, ty.0, c"".as_ptr())))
    }

    pub fn load_unaligned(&self, ty: Type<'m>, address: Value<'m>) -> Value<'m> {
        let load = self.load(ty, address);
        llvm!(LLVMSetAlignment(load.0, 1));
        load
    }

    pub fn store(&self, value: Value<'m>, address: Value<'m>) {
        llvm!(LLVMBuildStore(self.0, value.0, address.0));
    }

    pub fn to_integer(&self, pointer: Value<'m>, ty: Type<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildPtrToInt(
            self.0,
            pointer.0,
            ty.0,
            c"".as_ptr()
        )))
    }

    /// The address of an element of the array at `base`.
    pub fn element(&self, ty: Type<'m>, base: Value<'m>, mut index: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildGEP2(
            self.0,
            ty.0,
            base.0,
            &mut index.0,
            1,
            c"".as_ptr()
        )))
    }

    /// A call by C's convention, with this function type.
    pub fn call_as(&self, ty: Type<'m>, callee: Value<'m>, arguments: &[Value<'m>]) -> Value<'m> {
        let (start, count) = (arguments.as_ptr().cast_mut().cast(), arguments.len() as u32);
        Value::of(llvm!(LLVMBuildCall2(
            self.0,
            ty.0,
            callee.0,
            start,
            count,
            c"".as_ptr()
        )))
    }

    pub fn freeze(&self, value: Value<'m>) -> Value<'m> {
        Value::of(llvm!(LLVMBuildFreeze(self.0, value.0, c"".as_ptr())))
    }

    /// The address of a field of the struct at `base`.
    pub fn field(&self, ty: Type<'m>, base: Value<'m>, field: u32) -> Value<'m> {
        assert!(field < llvm!(LLVMCountStructElementTypes(ty.0)));
        Value::of(llvm!(LLVMBuildStructGEP2(
            self.0,
            ty.0,
            base.0,
            field,
            c"".as_ptr()
        )))
    }
}
