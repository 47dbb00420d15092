! OpenCoarrays reads what move_alloc gave a component without attaching it.
program moved_component
  implicit none
  type box
    real(8), allocatable :: v(:)
  end type
  type(box), allocatable :: one[:]
  real(8), allocatable :: x(:)

  allocate(one[*], x(100000))
  x = this_image()
  call move_alloc(x, one%v)
  sync all
  if (one[3 - this_image()]%v(70) /= 3 - this_image()) error stop 'wrong data'
  sync all
  print *, 'Test passed'
end program
