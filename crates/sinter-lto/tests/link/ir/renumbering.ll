; llvm: 15-22
; Numbers its types, attributes, sections, kinds, scopes and tags unlike the other modules here,
; and repeats the names of their local symbols.
%pair = type { i3 }
%argument = type { i5, i5 }

@0 = private constant i3 1
@member = internal global %pair zeroinitializer, section "two\FF"
@counter = internal global %argument zeroinitializer, section "three"

define internal void @resolver() noinline gc "statepoint-example" {
  fence syncscope("wavefront") acquire, !third.kind !0
  fence syncscope("cluster") acquire, !fourth.kind !0
  fence syncscope("agent") acquire, !own.kind !0
  ret void
}

define void @renumbers() cold {
  call void @resolver() [ "yours"(ptr @0), "theirs"(ptr @member), "mine"(ptr @counter) ]
  ret void
}

!values = !{!0}
!0 = !{!"first", i3 2}
