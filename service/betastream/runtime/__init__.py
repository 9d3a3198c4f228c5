"""What any server needs: processes, HTTP, authentication, logging and errors. It knows nothing of ads."""
