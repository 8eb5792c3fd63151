"What holds under every model for a test whose accesses are cut into pieces"

(* This is not a model: relmodel reads it before the model of such a test. *)

(* If two writes both cover two cells, a read of those cells does not take one from each write.
   Nor does a final state. As a rule, herd7 makes no such candidates. *)
empty
  let rivals = ([W] ; (sm ; loc) & (loc ; sm) ; [W]) \ sm in
  rivals & (rf ; sm ; rf^-1 | FW * FW)
as no-tearing
