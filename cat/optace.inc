"What herd7's -optace true asks of every candidate"

(* This is not a model: relmodel reads it before one, under that option. *)

(* Two accesses in program order to one location order the writes that they make or read. *)
let pco =
  let later = po & loc | ([R] ; same-instance & loc ; [W]) \ id in
  let seen = ([W] | rf) ; [Exp] ; later ; [Exp] in
  pco | seen ; [W] | (seen ; rf^-1) \ id

acyclic pco as optace
