"What Dartagnan gives a model of a CPU or of C, beside the names that relmodel predefines"

(* This is not a model: relmodel reads it before one, under --dialect dartagnan. *)

(* The file of this name that came before may have been Dartagnan's or herd7's. *)
include "stdlib.cat"

(* Its models of C11 would pass over them. *)
assert empty try LS with {} as dartagnan-has-no-mutexes-in-litmus-tests

let RMW = try RMW with EX | domain(amo) | range(amo)

(* The read of an update comes before its write. *)
let po = po | amo
let po-loc = po & loc

let coi = co & int
let coe = co & ext
let fr = (rf^-1 ; co) \ id
let fri = fr & int
let fre = fr & ext

(* Each RCU unlock closes the innermost lock that is still open. *)
let rcu-rscs =
  let rec pairs =
    let marks = Rcu-lock \ domain(pairs) | Rcu-unlock \ range(pairs) in
    pairs | [Rcu-lock] ; singlestep([marks] ; po ; [marks]) ; [Rcu-unlock] in
  pairs
