; llvm: 15-15
; typed pointers
%list = type { i32, %list* }
%even = type { %odd* }
%odd = type { %even*, void (%list*)* }
%handle = type opaque

@head = global %list { i32 1, %list* @head }
@bytes = global i8* bitcast (%list* @head to i8*)
@first = alias i32, i32* getelementptr (%list, %list* @head, i32 0, i32 0)
@far = addrspace(2) global %odd zeroinitializer
@label = global i8* blockaddress(@walk, %next)
@llvm.used = appending global [1 x i8*] [i8* bitcast (i32 (%list*, %handle*)* @walk to i8*)], section "llvm.metadata"

declare void @sink(%list* byval(%list))

define i32 @walk(%list* %node, %handle* %handle) {
  %slot = alloca %list*
  br label %next
next:
  %link = getelementptr inbounds %list, %list* %node, i64 0, i32 1
  %rest = load %list*, %list** %link
  store %list* %rest, %list** %slot
  call void @sink(%list* byval(%list) %rest)
  %call = load void (%list*)*, void (%list*)* addrspace(2)* getelementptr (%odd, %odd addrspace(2)* @far, i32 0, i32 1)
  call void %call(%list* @head)
  %old = atomicrmw add i32* @first, i32 1 seq_cst
  %sum = call i32 asm "", "=r,r"(%handle* %handle)
  ret i32 %sum
}
