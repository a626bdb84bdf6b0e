; llvm: 15-22
; Landing pads and funclets.
@typeinfo = external constant ptr

declare i32 @personality(...)
declare i32 @__CxxFrameHandler3(...)
declare i32 @may_throw(i32, ...)
declare void @may_throw_too()

define i32 @landing(ptr %callee) personality ptr @personality {
  br label %start
again:
  %second = invoke fastcc i32 (i32, ...) %late(i32 %first, i64 5, ptr %late) cold [ "deopt"(i32 %first) ]
      to label %done unwind label %pad
start:
  %late = load ptr, ptr %callee
  %first = invoke i32 (i32, ...) @may_throw(i32 1) to label %void unwind label %pad
void:
  invoke void @may_throw_too() to label %again unwind label %cleanup
done:
  ret i32 %second
pad:
  %caught = landingpad { ptr, i32 } catch ptr @typeinfo catch ptr null filter [1 x ptr] [ptr @typeinfo] filter [0 x ptr] zeroinitializer
  resume { ptr, i32 } %caught
rethrow:
  resume { ptr, i32 } %cleaned
cleanup:
  %cleaned = landingpad { ptr, i32 } cleanup
  br label %rethrow
}

define void @funclets() personality ptr @__CxxFrameHandler3 {
  %slot = alloca ptr
  invoke void @may_throw_too() to label %done unwind label %dispatch
dispatch:
  %switch = catchswitch within none [label %typed, label %any] unwind label %cleanup
typed:
  %one = catchpad within %switch [ptr @typeinfo, i32 0, ptr %slot]
  call void @may_throw_too() [ "funclet"(token %one) ]
  catchret from %one to label %done
any:
  %two = catchpad within %switch []
  invoke void @may_throw_too() [ "funclet"(token %two) ] to label %leave unwind label %nested
leave:
  catchret from %two to label %done
nested:
  %inner = cleanuppad within %two [i64 7]
  cleanupret from %inner unwind label %cleanup
cleanup:
  %outer = cleanuppad within none []
  cleanupret from %outer unwind label %final
final:
  %last = catchswitch within none [label %rest] unwind to caller
rest:
  %three = catchpad within %last []
  unreachable
done:
  ret void
}

define void @cleanup_only() personality ptr @__CxxFrameHandler3 {
  invoke void @may_throw_too() to label %done unwind label %cleanup
cleanup:
  %pad = cleanuppad within none []
  cleanupret from %pad unwind to caller
done:
  ret void
}
