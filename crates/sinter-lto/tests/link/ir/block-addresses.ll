; llvm: 15-22
; Block addresses in globals, in their own function, and in functions before and after it.
@targets = constant [2 x ptr] [ptr blockaddress(@interpret, %add), ptr blockaddress(@interpret, %2)]
@offset = constant i64 sub (i64 ptrtoint (ptr blockaddress(@interpret, %add) to i64), i64 ptrtoint (ptr blockaddress(@interpret, %2) to i64))

define ptr @before() {
  ret ptr blockaddress(@interpret, %only_outside)
}

define internal void @interpret(ptr %0) {
  indirectbr ptr %0, [label %add, label %2, label %only_outside]
add:
  store ptr blockaddress(@after, %there), ptr %0
  indirectbr ptr blockaddress(@interpret, %2), [label %2]
2:
  ret void
only_outside:
  ret void
}

define ptr @after() {
  br label %there
there:
  ret ptr getelementptr (i8, ptr blockaddress(@interpret, %only_outside), i64 1)
}

define linkonce_odr void @reached_by_its_label() {
  br label %label
label:
  ret void
}

define ptr @takes_a_label() {
  ret ptr blockaddress(@reached_by_its_label, %label)
}
