// RUN: castwise-opt %s --split-input-file --verify-diagnostics

func.func @no_counter(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{needs one counter, or `guarded`}}
  array.loop [] {
  }
  func.return
}

// -----

func.func @no_flag(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{needs a bool to carry first}}
  %0 = array.loop [] %x guarded : f32[n] (%a: f32[n]) {
    array.yield %a
  }
  func.return
}

// -----

func.func @wrong_start(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{needs an operand for each carried value}}
  %0 = array.loop [t0 < n] %k : f32[n] (%a: f32[n]) {
    array.yield %a
  }
  func.return
}

// -----

func.func @wrong_end(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{gives the carried values at its count}}
  %0 = array.loop [t0 < 2] %x : f32[n] (%a: f32[n - t0]) {
    array.yield %a
  }
  func.return
}

// -----

func.func @does_not_shrink(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{needs a region that yields (f32[n - t0 - 1])}}
  %0 = array.loop [t0 < 2] %x : f32[n - 2] (%a: f32[n - t0]) {
    array.yield %a
  }
  func.return
}

// -----

func.func @sides_differ(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{needs a region that yields (f32[n])}}
  %0 = array.branch when [n < 2] : f32[n] {
    array.yield %x
  } {
    array.yield %k
  }
  func.return
}

// -----

func.func @flag_is_no_bool(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{tests one bool without axes}}
  array.check %k raises "ValueError: no"
  func.return
}

// -----

func.func @no_error_class(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{raises "SomeError: text"}}
  array.check raises "no"
  func.return
}

// -----

func.func @binds_floats(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{takes a scalar i32 or i64}}
  array.bind [b0 < n] %x
  func.return
}

// -----

func.func @binds_a_size(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{defines 'n' again}}
  array.bind [n < 4] %k
  func.return
}

// -----

func.func @counter_twice(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  array.loop [t0 < n] {
  }
  // expected-error @below {{defines 't0' again}}
  array.loop [t0 < n] {
  }
  func.return
}

// -----

func.func @counter_outside(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  array.loop [t0 < n] {
  }
  // expected-error @below {{'t0' is neither an argument's extent nor a loop variable}}
  %0 = array.view %x at [t0] : f32
  func.return
}

// -----

func.func @name_before_its_bind(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  // expected-error @below {{'b0' is neither an argument's extent nor a loop variable}}
  %0 = array.view %x at [b0] : f32
  array.bind [b0 < n] %k
  func.return
}

// -----

func.func @moving_broadcast(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  array.bind [b0 < 2] %k
  %0 = array.constant 1.0 : f32[b0]
  // expected-error @below {{broadcast}}
  %1 = array.add %x, %0 : f32[n]
  func.return
}

// -----

func.func @weak_carry(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) {
  %one = array.constant 1 : weak i64
  // expected-error @below {{cannot take or give a weak value}}
  %0 = array.loop [t0 < n] %one : weak i64 (%a: weak i64) {
    array.yield %a
  }
  func.return
}

// -----

func.func @name_outside_its_region(%x: !array.nd<f32[n]>, %k: !array.nd<i64>) -> !array.nd<f32[b0]> {
  array.loop [t0 < n] () {
    array.bind [b0 < n] %k
    array.yield
  }
  // expected-error @below {{'b0' is neither an argument's extent nor a loop variable}}
  %0 = array.view %x at [d0] : f32[b0]
  func.return %0 : !array.nd<f32[b0]>
}
