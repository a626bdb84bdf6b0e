; llvm: 15-16
; Constant expressions and types that later versions dropped.
@weak = extern_weak global i8
@table = global { [2 x ptr], [2 x ptr] } zeroinitializer
@compared = global i1 icmp ult (ptr @weak, ptr @table)
@selected = global ptr select (i1 icmp eq (ptr @weak, ptr null), ptr @table, ptr @compared)
@extended = global i64 zext (i1 fcmp olt (float sitofp (i64 ptrtoint (ptr @weak to i64) to float), float 1.0) to i64)
@shifted = global i64 lshr exact (i64 and (i64 ptrtoint (ptr @weak to i64), i64 252), i64 2)
@ranged = global ptr getelementptr inbounds ({ [2 x ptr], [2 x ptr] }, ptr @table, i32 0, inrange i32 1, i32 1)

define x86_mmx @multimedia(x86_mmx %a) argmemonly readonly {
  ret x86_mmx %a
}
