// RUN: castwise-opt %s -p promote-types | filecheck %s --check-prefix PROMOTED
// RUN: castwise-opt %s -p promote-types,bind-scalars | filecheck %s --check-prefix BOUND
// RUN: castwise-opt %s -p promote-types,expand-reductions | filecheck %s --check-prefix FOLDED
// RUN: castwise-opt %s -p promote-types,legalize-complex | filecheck %s --check-prefix REAL
// RUN: castwise-opt %s -p promote-types,cheapen-math | filecheck %s --check-prefix CHEAP
// RUN: castwise-opt %s -p 'promote-types,legalize-complex,legalize-f64{fp64=demote}' | filecheck %s --check-prefix DEMOTED
// RUN: castwise-opt %s -p 'promote-types,legalize-complex,legalize-f64{fp64=emulate}' | filecheck %s --check-prefix PAIRS
// RUN: castwise-opt %s -p 'promote-types,legalize-complex,legalize-f64,legalize-half,disambiguate-calls' | filecheck %s --check-prefix PLAIN
// RUN: castwise-opt %s -p canonicalize,cse,dce | filecheck %s --check-prefix CLEAN

func.func @rotate(%z: !array.nd<c64[n]>, %k: !array.nd<i64>, %rate: !array.nd<weak f64>)
    -> !array.nd<c64[n]> {
  array.bind [b0 < n] %k
  %y = array.loop [t0 < b0] %z : c64[n] (%a: c64[n]) {
    %item = array.view %a at [t0] : c64
    %step = array.index t0 : i64
    %number = array.cast %step : weak i64
    %scaled = array.multiply %item, %rate : c64
    %next = array.add %scaled, %number : c64
    %b = array.branch when [t0 < 3] : c64[n] {
      %written = array.update %a, %next at [t0 + 1] : c64[n]
      array.yield %written
    } {
      array.yield %a
    }
    array.yield %b
  }
  func.return %y : !array.nd<c64[n]>
}
// PROMOTED-LABEL: @rotate
// PROMOTED: [[STEP:%.*]] = array.index t0 : i64
// PROMOTED: array.cast [[STEP]] : c64
// BOUND-LABEL: @rotate
// BOUND-SAME: %rate: !array.nd<c64>
// BOUND: array.loop
// BOUND: array.multiply {{.*}}, %rate : c64
// REAL-LABEL: @rotate
// REAL: array.loop [t0 < b0] {{.*}} : f32[n], f32[n]
// REAL: array.branch when [t0 < 3] : f32[n], f32[n]

func.func @converge(%x: !array.nd<f64[n]>) -> !array.nd<f64[n]> {
  %start = array.constant true : bool
  %done, %y = array.loop [] %start, %x guarded : bool, f64[n] (%going: bool, %a: f64[n]) {
    %two = array.constant 2 : weak i64
    %squares = array.power %a, %two : f64[n]
    %most = array.reduce maximum %squares axes [0] : f64
    %limit = array.constant 0.01 : f64
    %large = array.greater %most, %limit : bool
    array.yield %large, %squares
  }
  func.return %y : !array.nd<f64[n]>
}
// CHEAP-LABEL: @converge
// CHEAP: guarded
// CHEAP-NEXT: array.multiply
// DEMOTED-LABEL: @converge
// DEMOTED: guarded : bool, f32[n] (
// PAIRS-LABEL: @converge
// PAIRS: guarded : bool, f32[n], f32[n] (

func.func @prefixes(%x: !array.nd<f16[n]>) -> !array.nd<f16[n]> {
  %y = array.loop [t0 < n] %x : f16[n] (%a: f16[n]) {
    %head = array.view %x at [d0] : f16[t0]
    %spread = array.reduce deviation %head axes [0] : f16
    %sums = array.scan add %head axis 0 : f16[t0]
    %total = array.reduce add %sums axes [0] : f16
    %larger = array.maximum %spread, %total : f16
    %written = array.update %a, %larger at [t0] : f16[n]
    array.yield %written
  }
  func.return %y : !array.nd<f16[n]>
}
// A prefix may be empty, and then has no first element to measure from.
// FOLDED-LABEL: @prefixes
// FOLDED: array.view {{.*}} at [d0] : f32[min(t0, 1)]
// FOLDED-NEXT: array.update {{.*}} at [d0] : f32[1]
// FOLDED: axes [0] running unordered : f32[t0]
// PLAIN-LABEL: @prefixes
// PLAIN: array.loop [t0 < n] %x : u16[n]
// PLAIN-NOT: array.maximum

func.func @suffix(%x: !array.nd<i32[300]>, %k: !array.nd<i32>) -> !array.nd<i32[300]> {
  array.bind [b0 < 301] %k
  %rest = array.view %x at [b0 + d0] : i32[300 - b0]
  %sums = array.scan add %rest axis 0 : i32[300 - b0]
  %y = array.update %x, %sums at [d0] : i32[300]
  func.return %y : !array.nd<i32[300]>
}
// FOLDED-LABEL: @suffix
// FOLDED: axes [0] running

func.func @guarded_views(%x: !array.nd<f32[n]>, %m: !array.nd<f32[m]>) -> !array.nd<f32> {
  %zero = array.constant 0.0 : f32
  %y = array.loop [t0 < m] %zero : f32 (%a: f32) {
    %b = array.branch when [t0 < n - 1] : f32 {
      %rest = array.view %x at [t0 + d0] : f32[n - t0]
      %second = array.view %rest at [1] : f32
      array.yield %second
    } {
      array.yield %a
    }
    array.check when [t0 >= n] raises "IndexError: x is too short"
    %item = array.view %x at [t0] : f32
    %same = array.view %x at [t0] : f32
    %unused = array.sin %item : f32
    %sum = array.add %b, %same : f32
    array.yield %sum
  }
  func.return %y : !array.nd<f32>
}
// CLEAN-LABEL: @guarded_views
// CLEAN: array.branch
// CLEAN-NEXT: array.view %x at [t0 + 1] : f32
// CLEAN: array.check
// CLEAN-NEXT: [[ITEM:%.*]] = array.view %x at [t0] : f32
// CLEAN-NEXT: array.add %b, [[ITEM]]

func.func @idle(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) -> !array.nd<f32[n]> {
  array.bind [b0 < n] %k
  array.bind [b1 < 4] %k
  %y, %same, %unused = array.loop [t0 < b1] %x, %x, %x : f32[n], f32[n], f32[n]
      (%a: f32[n], %b: f32[n], %c: f32[n]) {
    %sum = array.add %a, %b : f32[n]
    %item = array.view %c at [b0] : f32
    %scaled = array.multiply %c, %item : f32[n]
    array.yield %sum, %b, %scaled
  }
  array.loop [t1 < b1] {
    array.check when [t1 == n] raises "IndexError: it stays"
  }
  func.return %y : !array.nd<f32[n]>
}
// PROMOTED-LABEL: @idle
// PROMOTED-NEXT: array.bind [b1 < 4] %k
// PROMOTED-NEXT: array.loop [t0 < b1] %x : f32[n] ([[A:%.*]]: f32[n]) {
// PROMOTED-NEXT: array.add [[A]], %x
// PROMOTED-NEXT: array.yield
// PROMOTED: array.check
// CLEAN-LABEL: @idle
// CLEAN: array.bind [b1 < 4] %k
// CLEAN: array.check
